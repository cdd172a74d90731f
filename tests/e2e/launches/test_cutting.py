"""Long cuBLAS products run in pieces with the same bits, and whole wherever that is in doubt."""

import itertools

import pytest
from harness import Rig, stays, wait_until
from products import (
    RUNS_TO_A_VERDICT,
    counts,
    random_case,
    result_of,
    settled_result,
    start_client,
    start_urgent,
    sweep,
    wait_until_pieces_are_wanted,
)

pytestmark = pytest.mark.sim_only

PIECES = 4  # Of the client's default product.
EXECUTION_FAILED = 13
MIB = 2**20


class Pair:
    """One client under Deft, beside an urgent one, and one without Deft that gives the right results."""

    def __init__(self, rig):
        self.rig = rig
        self.urgent = start_urgent(rig)
        self.plain = start_client(rig, deft=False)
        self.client = self.start()
        self._gaps = itertools.count()

    def start(self, **settings):
        return wait_until_pieces_are_wanted(start_client(self.rig, priority="low", log="debug", **settings))

    def new(self, **case):
        """A product that Deft has not seen yet."""
        return {"gap": next(self._gaps)} | case

    def behave(self, name=""):
        for each in (self.plain, self.client):
            each.do("behave", name=name)

    def verdict(self, case, client=None):
        """What Deft says of the product, once it has run often enough. Its result must be right."""
        client = client or self.client
        seen = len(client.stderr())
        client.do("prepare", **case)
        wait_until(lambda: client.do("multiply", count=2) and "a product of" in client.stderr()[seen:])
        said = client.stderr()[seen:]
        before, _ = counts(client)
        assert client.do("result") == result_of(self.plain, **case)
        assert counts(client)[0] - before == ("is cut" in said)
        return said


@pytest.fixture(scope="module")
def shared_pair():
    with Rig(gpu=False) as rig:
        yield Pair(rig)


@pytest.fixture
def pair(shared_pair):
    shared_pair.behave()
    return shared_pair


@pytest.mark.parametrize(
    "case",
    [
        {"operations": "TN", "stream": "default"},
        {"m": 1100, "n": 250, "operations": "NT", "offset": 5},
        {"form": "GemmEx_64", "type": "f16", "m": 1024, "n": 256, "operations": "TT"},
        {"form": "SgemmEx", "alpha": 0.5},
        {"form": "typed", "type": "f64", "workspace": True},
        {"form": "typed", "type": "f32", "n": 256, "batches": 4, "b_is_shared": True},
        {"n": 200, "batches": 5},
        {"form": "Lt", "m": 1024, "n": 256, "epilogue": 6, "algorithm": [7, 0, 1], "workspace": True},
        {"form": "Lt", "separate_c": True, "beta": 1, "row_major": True, "operations": "NT"},
        {"form": "Lt", "n": 256, "batches": 4, "epilogue": 4},
    ],
    ids=str,
)
def test_a_long_product_is_cut_and_gives_the_same_bits(pair, case):
    assert "is cut" in pair.verdict(pair.new(**case))


def test_each_piece_has_a_point_and_the_check_keeps_no_memory(pair):
    case = pair.new()
    pair.client.do("prepare", **case)
    free = pair.client.do("free_memory")
    pair.client.do("multiply", count=RUNS_TO_A_VERDICT)
    assert pair.client.do("free_memory") == free
    wait_until(lambda: settled_result(pair.client, **case)[1])
    before = pair.client.status()
    pair.client.do("multiply")
    after = pair.client.status()
    assert after["launches"] - before["launches"] == PIECES
    assert after["points"] - before["points"] >= PIECES


@pytest.mark.parametrize(
    ("behaviour", "reason"),
    [
        ("other_kernel", "another kernel"),
        ("other_block", "another kernel"),
        ("other_shared_memory", "another kernel"),
        ("other_cluster", "another kernel"),
        ("two_kernels", "not a single kernel"),
        ("split_in_grid", "may split the sum"),
        ("split_in_name", "may split the sum"),
        ("other_order", "other bits"),
    ],
)
def test_a_library_whose_pieces_would_differ_runs_whole(pair, behaviour, reason):
    pair.behave(behaviour)
    assert reason in pair.verdict(pair.new())


@pytest.mark.parametrize(
    "case",
    [
        {"operations": "TN", "workspace": True},
        {"form": "typed", "type": "f32", "m": 1024, "n": 256, "operations": "NT", "stream": "default"},
        {"n": 256, "batches": 4, "b_is_shared": True},
        {"form": "Lt", "epilogue": 6, "row_major": True},
    ],
    ids=str,
)
def test_pieces_keep_the_algorithm_of_the_whole_where_the_library_would_choose_another(pair, case):
    pair.behave("chooses_by_size")
    assert "is cut" in pair.verdict(pair.new(**case))


@pytest.mark.parametrize("operations", ["NN", "TN", "NT"])
@pytest.mark.parametrize("shape", [{}, {"n": 256, "batches": 5}], ids=str)
def test_the_inputs_of_a_check_show_a_difference_up_to_their_very_end(pair, operations, shape):
    pair.behave("uses_workspace")
    assert "other bits" in pair.verdict(pair.new(operations=operations, workspace=True, **shape))


def test_a_check_that_could_not_see_a_difference_does_not_count(pair):
    assert "would not show" in pair.verdict(pair.new(type="f16", alpha=1e-7))


@pytest.mark.parametrize(
    "case",
    [
        {"beta": 1},
        {"a_is_output": True},
        {"atomics": 1},
        {"pointer_mode": 1},
        {"math": 4},
        {"form": "Lt", "epilogue": 130},
        {"form": "Lt", "epilogue": 256},
        {"form": "Lt", "attribute": [17, 8]},
        {"form": "Lt", "attribute": [90, 4]},
        {"form": "Lt", "algorithm": [7, 0, 2]},
        {"form": "Lt", "algorithm": [7, 0, 1, 1]},
    ],
    ids=str,
)
def test_a_product_in_doubt_is_not_even_checked(pair, case):
    case = pair.new(**case)
    said, (cut, whole) = pair.client.stderr(), counts(pair.client)
    pair.client.do("prepare", **case)
    assert pair.client.do("multiply", count=RUNS_TO_A_VERDICT) == {"statuses": [0]}
    assert counts(pair.client) == (cut, whole + RUNS_TO_A_VERDICT)
    assert "a product of" not in pair.client.stderr()[len(said) :]


def test_shapes_that_do_not_come_back_are_never_checked(pair):
    said = pair.client.stderr()
    for _ in range(3):
        pair.client.do("prepare", **pair.new())
        pair.client.do("multiply", count=3)
    assert "a product of" not in pair.client.stderr()[len(said) :]


def test_a_product_is_checked_again_only_for_shorter_pieces(pair):
    client = pair.start(sync_every="1ms")

    def launches_of_one_product():
        before = client.status()["launches"]
        client.do("multiply")
        return client.status()["launches"] - before

    assert "is cut into 2 pieces" in pair.verdict(pair.new(), client)
    pair.rig.deft("set", client.pid, "--sync-every", "100us")
    wait_until(lambda: launches_of_one_product() == PIECES)
    said = client.stderr()
    pair.rig.deft("set", client.pid, "--sync-every", "1ms")
    assert stays(lambda: launches_of_one_product() == PIECES, 0.5)
    pair.rig.deft("set", client.pid, "--sync-every", "4ms")
    wait_until(lambda: launches_of_one_product() == 1)
    assert client.stderr() == said
    pair.rig.forget(client)


def test_a_refusal_of_short_pieces_leaves_longer_ones_in_use(pair):
    pair.behave("other_kernel")
    client = pair.start()
    client.do("behave", name="other_kernel")

    def is_cut():
        before, _ = counts(client)
        client.do("multiply")
        return counts(client)[0] > before

    assert "another kernel" in pair.verdict(pair.new(m=128, n=8192), client)
    pair.rig.deft("set", client.pid, "--sync-every", "2ms")
    wait_until(is_cut)
    pair.rig.deft("set", client.pid, "--sync-every", "100us")
    assert stays(is_cut, 0.5)
    pair.rig.forget(client)


def test_a_verdict_holds_only_for_one_workspace(pair):
    pair.behave("uses_workspace")
    case = pair.new()
    assert "is cut" in pair.verdict(case)
    assert "other bits" in pair.verdict(case | {"workspace": True})


@pytest.mark.parametrize("fault", ["fails", "turns"])
def test_after_a_later_piece_goes_wrong_the_result_is_right(pair, fault):
    case = pair.new(type="f32")
    assert "is cut" in pair.verdict(case)
    cut, whole = counts(pair.client)
    pair.client.do("behave", name=fault, call=3)
    assert pair.client.do("result") == pair.client.do("result") == pair.plain.do("result")
    assert counts(pair.client) == (cut, whole + 2)


def test_an_error_of_the_library_reaches_the_application(pair):
    assert "is cut" in pair.verdict(pair.new())
    pair.behave("always_fails")
    assert pair.client.do("multiply") == {"statuses": [EXECUTION_FAILED]}


@pytest.mark.parametrize(("stream", "nodes"), [("side", 2 * RUNS_TO_A_VERDICT), ("other", 0)])
def test_a_capture_on_any_thread_gets_whole_products_and_stays_valid(pair, stream, nodes):
    assert "is cut" in pair.verdict(pair.new())
    cut, _ = counts(pair.client)
    assert pair.client.do("capture", count=RUNS_TO_A_VERDICT, stream=stream) == {
        "statuses": [0],
        "nodes": nodes,
    }
    assert counts(pair.client)[0] == cut
    pair.client.do("release")


@pytest.mark.parametrize("stream", ["side", "other"])
def test_a_check_does_not_wait_for_work_that_waits_for_the_host(pair, stream):
    client, seen = pair.client, len(pair.client.stderr())
    client.do("prepare", **pair.new())
    client.do("multiply", count=2)
    client.do("block", stream=stream)
    client.do("multiply", count=RUNS_TO_A_VERDICT, sync=stream != "side")
    assert "is cut" not in client.stderr()[seen:]
    client.do("release")
    wait_until(lambda: client.do("multiply", count=4) and "is cut" in client.stderr()[seen:])


def test_an_allocation_that_a_check_is_in_the_way_of_succeeds(pair):
    def results():
        pair.client.do("prepare", **pair.new(n=2048))
        return pair.client.do("allocate_during_products", count=RUNS_TO_A_VERDICT, leave=8 * MIB)["results"]

    assert set(wait_until(results)) == {0}


def test_without_ample_memory_nothing_is_checked(pair):
    assert "cannot be checked" in pair.verdict(pair.new(), pair.start(memory_limit="200MiB"))


def test_sync_points_go_between_pieces_too(pair):
    assert "is cut" in pair.verdict(pair.new(), pair.start(mode="sync"))


def test_pieces_behind_a_stalled_stream_leave_the_host_its_queue(pair):
    assert "is cut" in pair.verdict(pair.new())
    cut, whole = counts(pair.client)
    pair.client.do("block", stream="side")
    pair.client.do("multiply", count=60, sync=False)
    assert counts(pair.client) == (cut + 192 // PIECES, whole + 60 - 192 // PIECES)
    pair.client.do("release")


@pytest.mark.parametrize("settings", [{"priority": "low", "cut": "off"}, {"priority": 90}], ids=str)
def test_nothing_is_cut_if_that_is_off_or_nobody_would_gain(pair, settings):
    client = start_client(pair.rig, **settings)
    client.do("prepare")
    assert stays(lambda: client.do("multiply", count=4) and counts(client) == (0, 0), 0.3)
    pair.rig.forget(client)


def test_cutting_stops_in_a_pause_of_the_requests_and_resumes_with_the_first_one(rig):
    urgent = start_urgent(rig)
    client = wait_until_pieces_are_wanted(start_client(rig, priority="low", min_share="0"))
    wait_until(lambda: settled_result(client)[1])
    wait_until(lambda: urgent.status()["demand"])  # Cutting can begin before Deft knows it as a server.
    urgent.do("stop")
    urgent.do("join", thread="server")

    def cuts(with_request=False):
        before = counts(client)[0]
        if with_request:
            urgent.do("serve", kernels=[40_000], requests=1, thread="server", wait=False)
        client.do("multiply", count=2)
        return counts(client)[0] > before

    def resumes():
        wait_until(lambda: stays(lambda: not cuts(), 0.4))
        resumed = cuts(with_request=True)
        urgent.do("join", thread="server")
        return resumed

    # On a busy machine, the request may miss the products.
    assert resumes() or resumes() or resumes()


def test_the_sweep_of_the_gpu_tests_runs(rig):
    cases = [random_case(seed, [512], [64]) for seed in range(3)]
    differing, cut, ran = sweep(rig, cases, patience=5)  # On a busy machine, a verdict takes more runs.
    assert (differing, ran) == ([], cases)
    assert cut
