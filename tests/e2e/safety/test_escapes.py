"""No way of reaching the driver, and no form of work, escapes Deft's count or its points."""

import itertools
from pathlib import Path

import cuda_names as cuda
import pytest
from harness import checksum_of, wait_until
from stage import counters

ROUTES = ["import", "dlsym", "proc", "proc_v1", "proc:12080", "proc:13000"]
PER_THREAD = pytest.mark.parametrize("per_thread", [False, True], ids=["legacy", "per_thread"])
# What the runtime asks for that submits work, or that leads to something that does.
MUST_BE_HOOKED = (
    "cuGetProcAddress",
    "cuLaunchKernel",
    "cuLaunchCoop",
    "cuGraphLaunch",
    "cuMemcpy",
    "cuMemset",
)


@pytest.fixture(scope="module")
def plain(module_rig):
    return module_rig.start(deft=False)


@pytest.fixture(scope="module")
def launches(plain):
    """Every form on every kind of stream, less the deprecated forms that this driver refuses."""
    pairs = itertools.product(cuda.LAUNCH_FORMS, cuda.STREAMS)
    accepted = [launch for launch in cuda.DEPRECATED_LAUNCHES if plain.result_of("launch", **launch) == 0]
    return [{"form": form, "stream": stream} for form, stream in pairs] + accepted


def runtime_queries():
    lines = Path(__file__).with_name("runtime_queries.txt").read_text().splitlines()
    for query in " ".join(line for line in lines if not line.startswith("#")).split():
        name, version = query.rstrip("*").split(":")
        yield name, int(version), 2 if query.endswith("*") else 0


def look_up_all(client, queries):
    return {query: client.do("look_up", name=query[0], version=query[1], flags=query[2]) for query in queries}


def assert_same_variants(with_deft, without):
    """Deft answers as the driver does, and gives one function for two queries only where the driver does."""
    driver_function = {}
    for query, theirs in without.items():
        ours = with_deft[query]
        for field in ("result", "status"):
            assert ours[field] == theirs[field], query
        assert bool(ours["address"]) == bool(theirs["address"]), query
        assert (
            driver_function.setdefault((query[0], ours["address"]), theirs["address"]) == theirs["address"]
        ), query


def check_copies(client):
    """Moves a new value to the output through each form of copy and fill, and returns the number of calls."""
    values = itertools.count(1)
    calls = 0

    def submit(steps, value, asynchronous):
        nonlocal calls
        stream = "side" if asynchronous else "default"
        for command, form in [*steps, ("copy", "dtoh")]:
            client.do(command, form=form, value=value, stream=stream, asynchronous=asynchronous)
            calls += 1
        client.do("sync", stream=stream)
        assert client.do("get_output")["values"] == [value], steps

    for asynchronous in (False, True):
        for form in cuda.device_copy_forms(client.driver_version, asynchronous):
            client.do("set_input", value=(value := next(values)))
            submit([("copy", "htod"), ("copy", form)], value, asynchronous)
        for form in cuda.FILL_FORMS:
            submit([("fill", form)], next(values), asynchronous)
    return calls


@PER_THREAD
@pytest.mark.parametrize("route", ROUTES)
def test_all_work_is_counted_and_every_launch_is_held(stage, plain, launches, route, per_thread):
    if int(route.partition(":")[2] or 0) > plain.driver_version:
        pytest.skip("the driver is older")
    client = stage.start(route=route, per_thread=per_thread)
    for launch in launches:
        stage.assert_held(client, **launch)
    client.do("begin_capture", stream="side")
    client.do("launch", stream="side")
    client.do("end_capture", stream="side")
    for stream in cuda.STREAMS:
        stage.assert_held(client, "launch_graph", stream=stream)
    copies = check_copies(client)

    direct, graphs = len(launches), len(cuda.STREAMS)
    assert counters(client) == {"launches": direct, "graph_launches": graphs, "copies": copies}
    assert client.checksum() == checksum_of([*range(1, direct + 1), *[direct + 1] * graphs])
    assert (client.status()["mode"], client.stderr()) == (stage.mode, "")


@PER_THREAD
@pytest.mark.parametrize("route", ["import", "dlsym", "proc"])
def test_stream_zero_keeps_its_meaning(stage, route, per_thread):
    client = stage.start(route=route, per_thread=per_thread)
    client.do("launch", thread="other", sync_every=1)  # Makes that thread's stream while the GPU is free.
    client.block()
    assert client.do("query", thread="other")["done"] == per_thread
    if per_thread:
        for form in ("kernel", "ex"):
            client.do("launch", form=form, thread="other", sync_every=1)
        assert client.completed() == 3


def test_a_failed_launch_returns_the_drivers_error_and_is_not_counted(stage, plain):
    client = stage.start()
    for form in cuda.LAUNCH_FORMS:
        assert (
            client.result_of("launch", form=form, grid=0) == plain.result_of("launch", form=form, grid=0) != 0
        )
    assert counters(client) == {}
    stage.assert_held(client)


@pytest.mark.parametrize("route", ["proc", "proc_v1"])
def test_the_queries_of_a_real_runtime_get_hooks_of_the_right_variant(rig, route):
    queries = list(runtime_queries())
    with_deft = look_up_all(rig.start(route=route, devices=()), queries)
    without = look_up_all(rig.start(route=route, devices=(), deft=False), queries)
    assert_same_variants(with_deft, without)
    submitting = [
        query for query in queries if query[0].startswith(MUST_BE_HOOKED) and without[query]["address"]
    ]
    assert len(submitting) > 30
    assert [query for query in submitting if with_deft[query]["library"] != "libdeft.so"] == []


def test_every_version_and_flag_gets_the_variant_that_the_driver_gives(rig):
    names = {name for name, _, _ in runtime_queries()} | {
        "cuLaunchKernelX",
        "cuLaunchKerne",
        "cuLaunchKernel_ptsz",
    }
    versions = [0, 3020, 4000, 7000, 10000, 10010, 11030, 11060, 12000, 12020, 12080, 13000, 100_000]
    queries = list(itertools.product(sorted(names), versions, [0, 1, 2]))
    client = rig.start(devices=())
    assert_same_variants(
        look_up_all(client, queries), look_up_all(rig.start(devices=(), deft=False), queries)
    )
    assert client.stderr() == ""


@pytest.mark.sim_only
def test_a_signature_from_the_future_is_passed_through_with_a_warning(stage):
    client = stage.start(env={"SIMCUDA_VERSION": "99000"})
    for _ in range(2):
        assert client.do("look_up", name="cuLaunchKernel", version=99000)["symbol"] == "cuLaunchKernel_v99"
    assert client.stderr().count("cuLaunchKernel") == 1
    assert client.do("look_up", name="cuLaunchKernelEx", version=99000)["library"] == "libdeft.so"
    stage.assert_held(client)


@pytest.mark.sim_only
@pytest.mark.parametrize("route", ["import", "dlsym", "proc"])
@pytest.mark.parametrize("setting", ["SIMCUDA_VERSION=12020", "SIMCUDA_REENTER_DLSYM=1"])
def test_an_old_driver_and_one_that_calls_dlsym_are_scheduled(stage, route, setting):
    client = stage.start(route=route, env=dict([setting.split("=")]))
    for form in cuda.LAUNCH_FORMS:
        stage.assert_held(client, form=form)
    copies = check_copies(client)
    assert counters(client) == {"launches": len(cuda.LAUNCH_FORMS), "copies": copies}
    assert (client.status()["mode"], client.stderr()) == (stage.mode, "")


@pytest.mark.parametrize("stream", ["default", "per_thread", "side"])
def test_many_threads_are_all_counted_and_all_held(stage, stream):
    client = stage.start()
    stage.assert_held(client, kernels=16 * 20, threads=16, count=20, stream=stream)
    for _ in range(5):
        client.do("launch", threads=16, count=4, sync_every=2, stream=stream, thread="busy", wait=False)
        with stage.urgent_work():
            client.status()
    client.do("join", thread="busy")
    wait_until(lambda: client.completed() == 16 * 40)
    assert counters(client) == {"launches": 16 * 40}
