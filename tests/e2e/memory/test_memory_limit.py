"""DEFT_MEMORY_LIMIT holds on every route, shows in the memory-info calls, and changes nothing else."""

import cuda_names as cuda
import pytest
from harness import CudaError

MIB = 1 << 20
BLOCK = 64 * MIB  # A multiple of the step by which a pool grows.
LIMIT = 240 * MIB
FITTING = 3
POOLED = ["async", "pool"]
IN_CONTEXT = ["plain", "pitched", "array", "array_3d", "mipmapped"]
FORMS = [*IN_CONTEXT, *POOLED, "handle", pytest.param("managed", marks=pytest.mark.sim_only)]
# The simulated driver aborts if the limit is passed, however briefly.
STRICT = {"SIMCUDA_ALARM_MIB": str(LIMIT // MIB)}


def start(rig, **arguments):
    return rig.start(**{"memory_limit": "240MiB", "env": STRICT, **arguments})


def free(client, **arguments):
    return client.do("memory_info", **arguments)["free"]


def take(client, form="plain", size=BLOCK, **arguments):
    return client.do("take", form=form, bytes=size, stream="side", **arguments)["id"]


def fits(client, size, **arguments):
    ids = take_all(client, size=size, most=1, **arguments)
    give_back(client, "plain", ids, **arguments)
    return bool(ids)


def take_all(client, form="plain", size=BLOCK, **arguments):
    return client.do("take_all", form=form, bytes=size, stream="side", **arguments)["ids"]


def give_back(client, form, ids, **arguments):
    for each in ids:
        client.do("give_back", form=form, id=each, stream="side", **arguments)
    client.do("sync", stream="side", device=arguments.get("device", 0))


@pytest.fixture(scope="module")
def module_capped(module_rig):
    return start(module_rig)


@pytest.fixture
def capped(module_capped):
    """A test must leave it as it was."""
    before = free(module_capped)
    yield module_capped
    assert (free(module_capped), module_capped.stderr()) == (before, "")


@pytest.fixture(scope="module")
def plain(module_rig):
    return module_rig.start(deft=False)


def check_route(client, form, **arguments):
    before = free(client)
    ids = take_all(client, form, **arguments)
    assert len(ids) == FITTING
    assert free(client) == before - FITTING * BLOCK
    give_back(client, form, ids)
    assert free(client) == before


@pytest.mark.parametrize("form", FORMS)
def test_each_route_is_capped_and_gives_its_memory_back(capped, form):
    check_route(capped, form)


@pytest.mark.parametrize("form", ["plain", "array", "async", "handle"])
def test_racing_threads_share_the_limit(capped, form):
    check_route(capped, form, threads=8)


@pytest.mark.parametrize("route", ["import", "dlsym", "proc_v1", "proc:12080"])
def test_no_way_to_the_driver_escapes(rig, route):
    client = start(rig, route=route, per_thread=route != "dlsym")
    for form in [*IN_CONTEXT, *POOLED, "handle"]:
        check_route(client, form)


def test_the_routes_share_one_limit(capped):
    taken = {form: take(capped, form) for form in ("array", "async", "handle")}
    for form in [*IN_CONTEXT, *POOLED, "handle"]:
        assert take_all(capped, form) == [], form
    for form, each in taken.items():
        give_back(capped, form, [each])


def test_memory_info_shows_the_limit(capped):
    info = capped.do("memory_info")
    assert info["total"] == info["device_total"] == LIMIT
    assert LIMIT - MIB < info["free"] < LIMIT


@pytest.mark.parametrize("size", [BLOCK, 4 * BLOCK], ids=["fitting", "too large"])
@pytest.mark.parametrize("form", FORMS)
def test_a_wrong_argument_gets_the_drivers_error(module_rig, capped, plain, form, size):
    if form in POOLED and module_rig.gpu:
        pytest.skip("a real driver need not check for null")
    ours, theirs = (each.result_of("take", form=form, bytes=size, wrong=True) for each in (capped, plain))
    assert ours == theirs != 0


@pytest.mark.sim_only
def test_a_failed_free_gives_nothing_back(rig):
    client = start(rig)
    address = take(client)
    before = free(client)
    client.do("begin_capture", stream="side")
    assert client.result_of("give_back", id=address) == cuda.CAPTURE_UNSUPPORTED
    assert free(client) == before


def test_threads_need_no_context_where_the_driver_needs_none(capped, plain):
    for form in ("handle", "async"):
        alone = {"form": form, "bytes": BLOCK, "stream": "side", "no_context": True}
        if plain.result_of("take", **alone) == 0:
            check_route(capped, form, no_context=True)
    ours, theirs = (each.result_of("take", bytes=4 * BLOCK, no_context=True) for each in (capped, plain))
    assert ours == theirs != 0


def test_host_memory_does_not_count(capped, plain):
    try:
        for form in ("handle", "pool"):
            take(plain, form, host=True, pool=plain.do("create_pool", host=True)["pool"])
    except CudaError:
        pytest.skip("the driver cannot place these on the host")
    before = free(capped)
    pool = capped.do("create_pool", host=True)["pool"]
    taken = {form: take(capped, form, 4 * BLOCK, host=True, pool=pool) for form in ("handle", "pool")}
    assert free(capped) == before
    for form, each in taken.items():
        give_back(capped, form, [each])
    capped.do("destroy_pool", pool=pool)


def test_virtual_memory_counts_while_it_is_mapped_or_retained(capped):
    before = free(capped)
    handles = [take(capped, "handle") for _ in range(2)]
    address = capped.do("map_handles", ids=handles, bytes=BLOCK)["address"]
    retained = capped.do("retain_handle", address=address + BLOCK + 4096)["id"]
    give_back(capped, "handle", handles)
    assert free(capped) == before - 2 * BLOCK
    give_back(capped, "mapping", [address], bytes=2 * BLOCK)
    assert free(capped) == before - BLOCK
    give_back(capped, "handle", [retained])


def test_what_a_pool_keeps_counts_and_is_trimmed_to_make_room(capped):
    before = free(capped)
    pool = capped.do("create_pool")["pool"]
    for _ in range(2):
        ids = take_all(capped, "pool", pool=pool)
        assert len(ids) == FITTING
        give_back(capped, "pool", ids)
        assert free(capped) == before - FITTING * BLOCK
    assert fits(capped, FITTING * BLOCK)
    assert capped.do("pool_size", pool=pool)["bytes"] == 0
    capped.do("destroy_pool", pool=pool)


def test_a_destroyed_pool_counts_until_its_memory_is_freed(capped):
    before = free(capped)
    pool = capped.do("create_pool")["pool"]
    address = take(capped, "pool", pool=pool)
    capped.do("destroy_pool", pool=pool)
    assert free(capped) == before - BLOCK
    give_back(capped, "plain", [address])


def test_a_pool_that_grows_past_the_limit_is_cut_back(rig):
    client = start(rig, env={})
    pool = client.do("create_pool")["pool"]
    take_all(client, "pool", LIMIT - 2 * MIB, pool=pool)  # It fits, but not when rounded up.
    assert client.do("pool_size", pool=pool)["bytes"] <= LIMIT

    client = start(rig, env={})
    pool = client.do("create_pool")["pool"]
    address = take(client, "pool", 2 * BLOCK, pool=pool)
    client.do("launch", us=50_000, stream="side")
    client.do("give_back", form="pool", id=address, stream="side")
    take(client, "pool", 3 * BLOCK, pool=pool)
    assert client.do("pool_size", pool=pool)["bytes"] <= LIMIT


@pytest.mark.sim_only
def test_a_refusal_does_not_wait_for_ever_for_a_blocked_stream(rig):
    client = start(rig, env={})
    client.block(stream="side")
    assert take_all(client, "async", LIMIT - 2 * MIB) == []
    client.release()
    client.do("sync", stream="side")
    assert fits(client, FITTING * BLOCK)


def test_a_graph_that_does_not_fit_is_not_instantiated(rig):
    client = start(rig)
    assert client.result_of("build_graph", nodes=[{"allocate": BLOCK}] * 4) == cuda.OUT_OF_MEMORY
    client.do("build_graph", nodes=[{"allocate": BLOCK}] * 2)
    assert not fits(client, 2 * BLOCK)
    client.do("destroy_graph")
    assert fits(client, FITTING * BLOCK)


@pytest.mark.sim_only  # A real driver keeps what these graphs never free.
def test_an_update_of_a_graph_is_charged_before_it_is_made(rig):
    def update(size, **arguments):
        return client.result_of("update_graph", nodes=[{"allocate": size}], **arguments)

    client = start(rig)
    client.do("build_graph", graph="parent", nodes=[{"child": [{}]}])
    assert update(4 * BLOCK, graph="parent", path=[0]) == cuda.OUT_OF_MEMORY
    client.do("build_graph", nodes=[{"allocate": 2 * MIB}])
    assert update(4 * BLOCK) == cuda.OUT_OF_MEMORY
    client.do("launch_graph", sync=True)
    for _ in range(3):
        assert update(FITTING * BLOCK) == 0
        assert not fits(client, BLOCK)
        client.do("launch_graph", sync=True)
    client.do("destroy_graph")
    assert fits(client, FITTING * BLOCK)


@pytest.mark.sim_only
def test_a_managed_pool_that_is_on_no_device_counts(capped):
    pool = capped.do("create_pool", host=True, managed=True)["pool"]
    check_route(capped, "pool", pool=pool)
    capped.do("destroy_pool", pool=pool)


@pytest.mark.parametrize("mode", cuda.CAPTURE_MODES)
def test_a_capture_is_not_disturbed(rig, mode):
    client = start(rig)
    pool = client.do("create_pool")["pool"]
    give_back(client, "pool", take_all(client, "pool", pool=pool))
    client.do("begin_capture", stream="side2", mode=mode)
    address = client.do("take", form="async", bytes=BLOCK, stream="side2")["id"]
    client.do("give_back", form="async", id=address, stream="side2")
    if rig.gpu:  # A real driver may count cuMemCreate itself as unsafe.
        client.do("thread_mode", mode="relaxed")
    take(client, "handle", 2 * BLOCK)  # It measures and trims the pool.
    assert client.result_of("take", form="handle", bytes=2 * BLOCK, stream="side2") == cuda.OUT_OF_MEMORY
    assert client.do("capture_status", stream="side2")["status"] == "active"
    client.do("end_capture", stream="side2")
    client.do("launch_graph", stream="side2", sync=True)
    assert not fits(client, BLOCK)
    client.do("destroy_graph")
    assert fits(client, BLOCK)


@pytest.mark.parametrize("how", ["release", "reset", "reset_v1", "destroy"])
def test_the_end_of_a_context_gives_back_what_died_with_it(rig, how):
    context = "created" if how == "destroy" else "primary"
    client = start(rig, devices=())
    client.open(context=context)
    before = free(client)
    for form in ("plain", "array", "handle"):
        take(client, form)
    client.do("close", how=how)
    client.open(context=context)
    assert free(client) == before - BLOCK


def test_a_release_that_is_not_the_last_gives_nothing_back(capped):
    address = take(capped)
    before = free(capped)
    capped.do("retain")
    capped.do("close", how="release")
    assert free(capped) == before
    give_back(capped, "plain", [address])


@pytest.mark.sim_only
def test_each_device_has_the_limit_to_itself(rig):
    client = start(rig, devices=(0, 1), env={**STRICT, "SIMCUDA_DEVICES": "2"})
    assert [len(take_all(client, device=device)) for device in (0, 1)] == [FITTING, FITTING]
    client.do("close", device=1, how="reset")
    assert not fits(client, BLOCK)


def test_the_limit_holds_without_scheduling(rig):
    (rig.root / "file").touch()
    client = start(rig, dir=rig.root / "file")
    assert "without scheduling" in client.stderr()
    check_route(client, "plain")


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("options", "ceiling", "total_mib", "warnings"),
    [
        ({}, None, 16384, 0),
        ({"memory_limit": "25%"}, None, 4096, 0),
        ({"memory_limit": "100GiB"}, None, 16384, 0),
        ({"memory_limit": "1GiB", "mode": "off"}, None, 16384, 0),
        ({"memory_limit": "lots", "mode": "off"}, None, 16384, 0),
        ({}, "2GiB", 2048, 0),
        ({"memory_limit": "1GiB"}, "2GiB", 1024, 0),
        ({"memory_limit": "50%"}, "2GiB", 2048, 1),
    ],
)
def test_the_limit_in_force(rig, options, ceiling, total_mib, warnings):
    config = rig.root / "deft.conf"
    config.write_text(f"DEFT_MAX_MEMORY={ceiling}\n" if ceiling else "")
    bare = {"SIMCUDA_MEMORY_MIB": "16384", "SIMNVML_PROCESS_MIB": "0"}
    client = rig.start(devices=(0, 1), env={"SIMCUDA_DEVICES": "2", **bare}, config=config, **options)
    for device in (0, 1):
        assert client.do("memory_info", device=device)["total"] == total_mib * MIB
    assert fits(client, (total_mib - 2) * MIB)
    assert not fits(client, (total_mib + 2) * MIB)
    assert len(client.stderr().splitlines()) == client.stderr().count("DEFT_MEMORY_LIMIT") == warnings


def test_an_unreadable_limit_keeps_cuda_from_starting(rig):
    client = start(rig, memory_limit="8", devices=())
    for context in ("primary", "created"):
        with pytest.raises(CudaError) as error:
            client.open(context=context)
        assert error.value.code == cuda.INVALID_VALUE
    assert client.stderr().count("CUDA cannot start, since DEFT_MEMORY_LIMIT") == 1
    assert "using the default" not in client.stderr()


@pytest.mark.sim_only  # Locality domains need a newer driver than most machines have.
@pytest.mark.parametrize("form", ["handle", "pool"])
def test_memory_in_a_locality_domain_counts_for_its_device(rig, form):
    client = start(rig, devices=(0, 1), env=STRICT | {"SIMCUDA_DEVICES": "2"})
    before = free(client)
    where = {"device": 1, "domain": 1}
    pool = client.do("create_pool", **where) if form == "pool" else {}
    assert len(take_all(client, form, **where, **pool)) == FITTING
    assert (free(client), free(client, device=1)) == (before, before - FITTING * BLOCK)
