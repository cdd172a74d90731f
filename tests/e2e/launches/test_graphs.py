"""Gates go inside a graph, and the application can tell no difference."""

import pytest
from harness import checksum_of, stays, wait_until
from serving import row_when
from stage import wait_for_state

PROGRAMMATIC, LAUNCH_ORDER = 1, 2  # The ports of a kernel node.
DEVICE_LAUNCH = 4
TIMED_LAUNCHES = 3
BLOCK = {"block": True}


@pytest.fixture(scope="module")
def mode():
    return "gate"


def kernels(*tokens, **more):
    return [{"token": token, **more} for token in tokens]


class Graph:
    """A client's graph, and the tokens that all its launches should have run."""

    def __init__(self, client, nodes, **arguments):
        self.client = client
        self.ran = []
        client.do("build_graph", nodes=nodes, **arguments)

    def check(self, tokens):
        assert (self.client.completed(), self.client.checksum()) == (
            len(self.ran) + len(tokens),
            checksum_of([*self.ran, *tokens]),
        )
        self.ran += tokens

    def runs(self, *tokens, count=1):
        self.client.do("launch_graph", count=count, sync=True)
        self.check(tokens * count)

    def start_and_block(self):
        """Leaves the graph in its node BLOCK, which must follow exactly one kernel."""
        self.client.release(value=0)
        self.client.do("launch_graph")
        wait_until(lambda: self.client.completed() > len(self.ran))

    def stops_inside(self, stage, before, after):
        """Urgent work arrives during the node BLOCK, and the tokens `after` wait for it."""
        self.start_and_block()
        with stage.urgent_work():
            wait_for_state(self.client, "held")
            self.client.release()
            wait_until(lambda: self.client.completed() >= len(self.ran) + len(before))
            assert stays(lambda: self.client.completed() == len(self.ran) + len(before), 0.05)
        self.client.do("sync")
        self.check([*before, *after])


SHAPES = {
    "chain": [*kernels(1), BLOCK, *kernels(2, 3)],
    "built backwards": [
        *kernels(3, after=[1]),
        *kernels(2, after=[2]),
        BLOCK | {"after": [3]},
        *kernels(1, after=[]),
    ],
    "child": [{"child": [*kernels(1), BLOCK, *kernels(2)]}, *kernels(3)],
    "grandchild": [*kernels(1), {"child": [{"child": [BLOCK, *kernels(2, 3)]}]}],
    "join": [*kernels(1), BLOCK, *kernels(2, after=[0, 1]), *kernels(3)],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_graph_stops_inside_from_its_first_launch_on(stage, shape):
    graph = Graph(stage.start(), SHAPES[shape], keep_source=False)
    for _ in range(TIMED_LAUNCHES + 2):
        graph.stops_inside(stage, [1], [2, 3])
    row = graph.client.status()
    assert (row["gated_graph_launches"], row["graph_limit"]) == (TIMED_LAUNCHES + 2, None)


def test_every_branch_stops(stage):
    graph = Graph(stage.start(), [*kernels(1), BLOCK, *kernels(2, 2, 2, after=[1])])
    for _ in range(TIMED_LAUNCHES + 1):
        graph.stops_inside(stage, [1], [2, 2, 2])


def test_a_captured_graph_gets_gates(stage):
    client = stage.start()
    client.do("begin_capture", stream="side")
    client.do("launch", stream="side", count=8)
    assert client.do("end_capture", stream="side")["nodes"] == {"kernel": 8}
    client.do("launch_graph", count=6)
    client.do("sync")
    assert (client.checksum(), client.status()["gated_graph_launches"]) == (
        checksum_of([*range(1, 9)] * 6),
        6,
    )


def test_a_graph_made_and_updated_before_the_urgent_process_came(stage):
    graph = Graph(stage.start(priority="100"), [*kernels(1), BLOCK, *kernels(2, 3, 4)])
    graph.client.release()
    graph.client.do("set_node", path=[2], node={"token": 9})
    graph.client.do("enable_node", path=[3], enabled=False)
    graph.runs(1, 9, 4)
    assert graph.client.status()["gated_graph_launches"] == 0
    stage.rig.deft("set", graph.client.pid, "low")
    graph.stops_inside(stage, [1], [9, 4])
    assert graph.client.do("count_nodes")["count"] == 5


@pytest.mark.parametrize("launches", [1, TIMED_LAUNCHES + 1], ids=["while timed", "afterwards"])
def test_updates_reach_the_gated_graph(stage, launches):
    def nodes(a, b, c, d):
        return [*kernels(a), {"child": kernels(b, c)}, *kernels(d)]

    client = stage.start()
    graph = Graph(client, nodes(1, 2, 3, 4))
    graph.runs(1, 2, 3, 4, count=launches)
    client.do("enable_node", path=[0], enabled=False)
    client.do("set_node", path=[1, 1], node={"token": 5})
    graph.runs(2, 5, 4)
    client.do("update_graph", nodes=nodes(6, 7, 8, 9))
    graph.runs(7, 8, 9)
    client.do("set_node", path=[2], node={"token": 10})
    client.do("enable_node", path=[0])
    graph.runs(6, 7, 8, 10, count=3)
    assert client.result_of("update_graph", nodes=kernels(11)) != 0
    graph.runs(6, 7, 8, 10)
    row = client.status()
    assert (row["gated_graph_launches"], row["graph_limit"]) == (row["graph_launches"], None)


def test_a_replaced_child_graph_loses_the_gates_until_a_whole_update(stage):
    client = stage.start()
    graph = Graph(client, [*kernels(1), {"child": kernels(2, 3)}])
    graph.runs(1, 2, 3)
    client.do("update_graph", path=[1], nodes=kernels(4, 5))
    graph.runs(1, 4, 5)
    assert "could not follow" in client.status()["graph_limit"]
    client.do("update_graph", nodes=[*kernels(6), {"child": kernels(7, 8)}])
    graph.runs(6, 7, 8)
    assert client.status()["gated_graph_launches"] == 2


def test_a_first_launch_behind_unfinished_work_gets_no_gates_and_the_next_does(stage):
    client = stage.start()
    graph = Graph(client, kernels(1, 2))
    client.block()
    client.do("launch_graph")
    assert client.status()["gated_graph_launches"] == 0
    client.do("launch_graph")
    assert client.status()["gated_graph_launches"] == 1
    client.release()
    client.do("sync")
    graph.check([1, 2, 1, 2])


def test_launches_on_two_streams_keep_their_order_as_gates_come_and_go(stage):
    client = stage.start(priority="100")
    graph = Graph(client, [*kernels(1), BLOCK, *kernels(2)])
    priorities = ["100", "low", "low", "low", "low", "100", "low", "low"]
    for number, priority in enumerate(priorities):
        stage.rig.deft("set", client.pid, priority)
        client.do("launch_graph", stream=("side", "side2")[number % 2])
    wait_until(client.completed)
    assert stays(lambda: client.completed() == 1)
    client.release()
    client.do("sync", kind="context")
    graph.check([1, 2] * len(priorities))
    assert client.status()["gated_graph_launches"] == 4


@pytest.mark.parametrize("launches", [0, TIMED_LAUNCHES], ids=["while timed", "afterwards"])
def test_a_held_graph_can_be_destroyed_and_made_again(stage, launches):
    client = stage.start()
    graph = Graph(client, kernels(1, 2, 3))
    graph.runs(1, 2, 3, count=launches)
    with stage.urgent_work():
        client.do("launch_graph", thread="held", wait=False)
        client.do("destroy_graph", thread="held", wait=False)
        wait_for_state(client, "held")
    client.do("join", thread="held")
    client.do("sync")
    graph.check([1, 2, 3])
    client.do("build_graph", nodes=kernels(4, 5))
    graph.runs(4, 5)


def test_graphs_work_again_after_a_reset(stage):
    client = stage.start()
    graph = Graph(client, kernels(1, 2))
    graph.runs(1, 2, count=TIMED_LAUNCHES + 1)
    client.do("close", how="reset")
    client.open()
    client.do("build_graph", nodes=SHAPES["chain"])
    graph.stops_inside(stage, [1], [2, 3])


def test_programmatic_launches_keep_their_overlap_for_four_spacings(stage):
    graph = Graph(stage.start(), [*kernels(1), BLOCK, *kernels(2, 2, 2, 3, 3, port=PROGRAMMATIC)])
    graph.stops_inside(stage, [1, 2, 2, 2], [3, 3])


def test_a_kernel_that_waits_only_for_a_launch_gets_no_gate(stage):
    graph = Graph(
        stage.start(), [*kernels(1), BLOCK, *kernels(2, port=LAUNCH_ORDER), *kernels(3, after=[1, 2])]
    )
    graph.stops_inside(stage, [1, 2], [3])


@pytest.mark.parametrize(
    ("nodes", "flags", "options", "reason"),
    [
        ([{"allocate": 1024}, *kernels(1, 2)], 1, {}, "it allocates or frees memory"),
        (kernels(1, 2), DEVICE_LAUNCH, {}, "it can be launched from the device"),
        (kernels(1, 2), 0, {"mode": "sync"}, "the process uses sync points"),
    ],
    ids=["allocation", "device launch", "sync mode"],
)
def test_a_graph_that_can_have_no_gates_is_held_as_a_whole(stage, nodes, flags, options, reason):
    client = stage.start(**options)
    client.do("build_graph", nodes=nodes, flags=flags)
    stage.assert_held(client, "launch_graph", kernels=2)
    assert (client.status()["gated_graph_launches"], client.status()["graph_limit"]) == (0, reason)
    assert f"cannot be preempted inside, because {reason}." in stage.rig.deft("status").stdout


def test_the_predictor_sees_the_nodes(rig):
    rig.start(priority="high")
    client = rig.start(priority="low")
    client.do("build_graph", nodes=[*kernels(*range(39), us=100), *kernels(39, us=1000)])
    client.do("launch_graph", count=100_000, sync=True, thread="server", wait=False)
    forecast = row_when(client, lambda row: row["forecast"] and row["forecast"]["launches"] == 40)["forecast"]
    assert forecast["gpu_seconds"] == pytest.approx(0.0049, rel=0.25)
    assert forecast["p99_preemption_seconds"] < 0.002


def test_a_slice_of_the_minimum_share_ends_inside_a_graph(rig):
    urgent, client = rig.start(priority="high"), rig.start(priority="low", min_share="1%")
    graph = Graph(client, kernels(*range(200), us=1000))
    graph.runs(*range(200), count=TIMED_LAUNCHES + 1)
    urgent.block()
    client.do("launch_graph")
    wait_until(lambda: client.completed() > len(graph.ran))
    assert stays(lambda: client.completed() < len(graph.ran) + 100, seconds=1)


def test_a_process_may_exit_while_its_threads_launch_a_graph(stage):
    client = stage.start(mode="sync")
    client.do("build_graph", nodes=kernels(1, 2))
    with stage.urgent_work():
        for thread in ("first", "second"):
            client.do("launch_graph", count=1_000_000, thread=thread, wait=False)
        wait_for_state(client, "held")
        assert (client.exit(), client.stderr()) == (0, "")


@pytest.mark.sim_only  # Only there does a graph run in any context.
def test_a_graph_outlives_the_context_that_launched_it(stage):
    client = stage.start(devices=(0, 1), env={"SIMCUDA_DEVICES": "2"})
    client.do("build_graph", device=1, nodes=kernels(1, 2))
    client.do("launch_graph", device=0, graph_device=1, sync=True)
    assert client.status(0)["gated_graph_launches"] == 1
    client.do("close", device=0, how="reset")
    client.do("update_graph", device=1, nodes=kernels(3, 4))
    client.do("launch_graph", device=1, sync=True)
    assert client.checksum(1) == checksum_of([1, 2, 3, 4])


def enqueue_like_tensorrt(client):
    """Forks from the user's stream to an auxiliary one, and joins again. The branches do not overlap."""
    client.do("launch", stream="side", form="ex")
    client.do("record", stream="side", event="fork")
    client.do("wait_event", stream="side2", event="fork")
    client.do("fill", stream="side", asynchronous=True)
    client.do("launch", stream="side2", count=2, form="ex")
    client.do("record", stream="side2", event="join")
    client.do("wait_event", stream="side", event="join")
    client.do("launch", stream="side")


def test_tensorrts_call_pattern_is_held_when_enqueued_and_when_captured(stage):
    client = stage.start()
    with stage.urgent_work():
        enqueue_like_tensorrt(client)
        wait_for_state(client, "held")
        assert stays(lambda: client.completed() == 0)
    client.do("sync", stream="side")
    client.do("begin_capture", stream="side", mode="thread_local")
    enqueue_like_tensorrt(client)
    assert client.do("end_capture", stream="side")["nodes"] == {"kernel": 4, "fill": 1}
    stage.assert_held(client, "launch_graph", kernels=4, stream="side")
    assert (client.checksum(), client.status()["gated_graph_launches"]) == (checksum_of(range(1, 9)), 1)
