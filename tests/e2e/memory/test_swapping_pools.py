"""Stream-ordered memory with DEFT_SWAP. On the simulated driver, work that meets released memory is fatal."""

import sys
import time

import cuda_names as cuda
import pytest
from harness import checksum_of, wait_until
from programs import PRELUDE
from swapping import MIB, SMALL_GPU, Buffer, resident_mib

pytestmark = pytest.mark.sim_only

KEEP_ALL = 2**64 - 1
CONTEXT_MIB = 2


@pytest.fixture(autouse=True)
def _small_gpu(rig):
    rig.env |= SMALL_GPU


def start(rig, threshold=KEEP_ALL, **arguments):
    """PyTorch sets the same threshold."""
    client = rig.start(**{"priority": "low", "swap": 1} | arguments)
    client.do("pool_attribute", name="threshold", set=threshold)
    return client


def take(client, mib, **arguments):
    return client.do("take", **{"form": "async", "stream": "side", "bytes": mib * MIB} | arguments)["id"]


def give_back(client, address, **arguments):
    client.do("give_back", **{"form": "async", "stream": "side", "id": address} | arguments)
    return address


def take_and_give_back(client, mib, **arguments):
    return give_back(client, take(client, mib, **arguments), **arguments)


def is_refused(client, mib, form="async"):
    return client.result_of("take", form=form, stream="side", bytes=mib * MIB) == cuda.OUT_OF_MEMORY


def allocated_mib(rig, client):
    return resident_mib(rig, client) - CONTEXT_MIB


def free_behind_blocked_work(client, mib, **where):
    """Its last kernel runs only after client.release()."""
    where = {"stream": "side"} | where
    address = take(client, mib, **where)
    client.block(**where)
    client.do("fold", id=address, **where)
    return give_back(client, address, **where)


@pytest.mark.parametrize("form", ["async", "pool"])
def test_it_moves_with_its_cache_and_comes_back(rig, form):
    urgent, victim = rig.start(priority="high"), start(rig)
    buffer = Buffer(victim, 32, form, stream="side")
    cached = take_and_give_back(victim, 16, form=form)
    block = take(urgent, 60, form="plain")
    assert allocated_mib(rig, victim) == 0
    give_back(urgent, block, form="plain")
    assert buffer.is_intact()
    assert take(victim, 16, form=form) == cached
    assert victim.status()["swap"]["anchor"] is None
    assert victim.stderr() == ""


def test_steps_that_allocate_give_the_same_result_across_evictions(rig, mode):
    urgent, victim = rig.start(priority="high"), start(rig, mode=mode)
    state = Buffer(victim, 4, "async", stream="side")
    before = state.do("read_fold")["checksum"]
    for _ in range(5):
        scratch = take(victim, 8)
        victim.do("fold", id=scratch, us=5000, stream="side")
        state.do("fold", count=3)
        give_back(victim, scratch)
        give_back(urgent, take(urgent, 60, form="plain"), form="plain")
    assert state.do("read_fold")["checksum"] == checksum_of([1, 2, 3] * 5, before)
    assert (victim.status()["swap"]["evictions"], allocated_mib(rig, victim)) == (5, 12)


def test_its_own_stream_reuses_a_block_at_once_and_another_after_its_work(rig):
    client = start(rig)
    address = free_behind_blocked_work(client, 8)
    assert take(client, 8, stream="side2") != address
    assert take_and_give_back(client, 7) == address
    assert take(client, 4) != address
    client.release()
    client.do("sync", stream="side")
    assert take(client, 8, stream="side2") == address


@pytest.mark.parametrize(("stream", "per_thread"), [("per_thread", False), ("default", True)])
def test_each_thread_has_a_default_stream_of_its_own(rig, stream, per_thread):
    client = start(rig, per_thread=per_thread)
    address = free_behind_blocked_work(client, 8, stream=stream, thread="first")
    assert take(client, 8, stream=stream, thread="second") != address
    assert take(client, 8, stream=stream, thread="first") == address


def test_a_destroyed_stream_keeps_its_block_until_its_work_ends(rig):
    client = start(rig, threshold=0)
    address = free_behind_blocked_work(client, 8, stream="brief")
    client.do("destroy_stream", stream="brief")
    assert take_and_give_back(client, 8, stream="brief") != address
    client.do("sync", stream="brief")
    assert allocated_mib(rig, client) == 8
    client.release()
    client.do("sync", kind="context")
    assert allocated_mib(rig, client) == 0


def test_it_outlives_its_context(rig):
    client = start(rig, memory_limit="41MiB")
    buffer, cached = Buffer(client, 16, "async"), take_and_give_back(client, 8)
    client.do("close", how="reset")
    client.open()
    assert buffer.is_intact()
    assert take(client, 8) == cached
    assert is_refused(client, 18)


@pytest.mark.parametrize(("threshold_mib", "kept_mib"), [(0, 0), (20, 16), (24, 24)])
def test_a_wait_releases_what_is_over_the_threshold(rig, threshold_mib, kept_mib):
    client = start(rig, threshold=threshold_mib * MIB)
    for address in [take(client, 8) for _ in range(3)]:
        give_back(client, address)
    assert allocated_mib(rig, client) == 24
    client.do("sync", stream="side")
    assert allocated_mib(rig, client) == kept_mib


def test_a_threshold_that_is_lowered_later_holds_too(rig):
    client = start(rig)
    take_and_give_back(client, 8)
    client.do("pool_attribute", name="threshold", set=0)
    client.do("sync", stream="side")
    assert allocated_mib(rig, client) == 0


def test_a_trim_releases_only_what_no_work_uses(rig):
    client = start(rig)
    for address in [take(client, 8, stream="side2") for _ in range(2)]:
        give_back(client, address, stream="side2")
    client.do("sync", stream="side2")
    free_behind_blocked_work(client, 20)
    client.do("trim_pool", keep=28 * MIB)
    assert allocated_mib(rig, client) == 28
    client.do("trim_pool")
    assert allocated_mib(rig, client) == 20
    client.release()
    client.do("sync", stream="side")


def test_the_attributes_cover_large_and_small_allocations(rig):
    client = start(rig)

    def figures():
        shown = [client.do("pool_attribute", name=name) for name in ("used", "used_peak", "reserved_peak")]
        return [each["bytes"] // MIB for each in [*shown, client.do("pool_size")]]

    take(client, 1)  # The driver's pool takes 32 MiB for it.
    take(client, 3)
    take_and_give_back(client, 8)
    assert figures() == [4, 12, 44, 44]
    client.do("sync", stream="side")
    client.do("trim_pool")
    assert figures() == [4, 12, 44, 36]
    for name in ("used_peak", "reserved_peak"):
        client.do("pool_attribute", name=name, set=0)
    assert figures() == [4, 4, 36, 36]
    assert client.stderr() == ""


def test_the_cache_stays_small_when_sizes_change(rig):
    rig.env["SIMCUDA_MEMORY_MIB"] = "1024"
    client = start(rig)
    objects = client.do("count_objects")["count"]
    for mib in range(2, 42, 2):
        take_and_give_back(client, mib)
        client.do("sync", stream="side")
    assert allocated_mib(rig, client) <= 80
    client.do("trim_pool")
    assert client.do("count_objects")["count"] == objects


def test_a_plain_free_returns_it_without_a_wait_and_spares_earlier_work(rig):
    client = start(rig, threshold=0)
    give_back(client, take(client, 8), form="plain")
    assert allocated_mib(rig, client) == 0
    address = free_behind_blocked_work(client, 8)
    assert give_back(client, take(client, 8), form="plain") == address
    assert client.result_of("give_back", id=address) == cuda.INVALID_VALUE
    assert allocated_mib(rig, client) == 8
    client.release()
    client.do("sync", stream="side")
    assert allocated_mib(rig, client) == 0


def test_a_plain_allocation_that_is_freed_in_a_stream_counts_until_its_work_ends(rig):
    client = start(rig, memory_limit="41MiB")
    address = take(client, 16, form="plain")
    client.block(stream="side")
    client.do("fold", id=address, stream="side")
    give_back(client, address)
    client.do("sync", stream="side2")
    assert client.do("memory_info")["free"] // MIB == 24
    client.release()
    client.do("sync", stream="side")
    assert (allocated_mib(rig, client), client.do("memory_info")["free"] // MIB) == (0, 40)


@pytest.mark.parametrize("form", ["async", "plain", "handle", "array"])
def test_a_full_device_takes_the_cache_before_it_disturbs_others(rig, form):
    other, client = start(rig), start(rig, priority="high")
    take(other, 8)
    free_behind_blocked_work(client, 48)
    client.do("take", form=form, bytes=32 * MIB, stream="side2", thread="takes", wait=False)
    time.sleep(0.1)
    client.release()
    client.do("join", thread="takes")
    assert (allocated_mib(rig, client), other.status()["swap"]["evictions"]) == (32, 0)


@pytest.mark.parametrize("form", ["async", "plain"])
def test_a_cap_is_never_passed_and_all_of_it_can_be_had(rig, form):
    client = start(rig, memory_limit="41MiB", env={"SIMCUDA_ALARM_MIB": "41"})
    take_and_give_back(client, 24)
    assert client.do("memory_info")["free"] // MIB == 16
    take(client, 38, form=form)
    take(client, 2)
    assert is_refused(client, 2)


def test_a_quota_counts_the_cache(rig):
    (rig.root / "deft.conf").write_text("DEFT_MEMORY_QUOTA=41MiB\n")
    rig.env["DEFT_CONFIG"] = str(rig.root / "deft.conf")
    first, second = start(rig), start(rig)
    take_and_give_back(first, 24)
    first.do("sync", stream="side")
    assert is_refused(second, 18)
    take_and_give_back(first, 32)
    first.do("sync", stream="side")
    first.do("trim_pool")
    take(second, 40)
    assert first.stderr() == ""


def test_peers_reach_it_by_the_pools_access_alone(rig):
    rig.env["SIMCUDA_DEVICES"] = "2"
    urgent, client = rig.start(priority="high"), start(rig, devices=(0, 1))

    def access(*addresses):
        return [client.do("get_access", device=1, id=each)["flags"] for each in addresses]

    before, plain, cached = take(client, 4), take(client, 4, form="plain"), take_and_give_back(client, 8)
    client.do("set_pool_access", peer=1)
    assert take(client, 8) == cached
    after = take(client, 4)
    give_back(urgent, take(urgent, 60, form="plain"), form="plain")
    assert access(before, cached, after, plain) == [3, 3, 3, 0]
    client.do("set_pool_access", peer=1, flags=0)
    client.do("enable_peer", device=1, peer=0)
    assert access(before, take(client, 4), plain) == [0, 0, 3]


def test_a_created_pool_that_is_current_serves_its_own(rig):
    client = start(rig)
    pool = client.do("create_pool")
    client.do("choose_pool", **pool)
    take(client, 8)
    assert [client.do("pool_size", **which)["bytes"] // MIB for which in (pool, {})] == [32, 0]
    wait_until(lambda: client.status()["swap"]["anchor"] == "pool")


@pytest.mark.parametrize(
    ("stream", "fault", "error"),
    [
        ("default", {"form": "async", "no_context": True}, cuda.INVALID_CONTEXT),
        ("per_thread", {"form": "async", "no_context": True}, cuda.INVALID_CONTEXT),
        ("side", {"form": "pool", "wrong": True}, cuda.INVALID_VALUE),
    ],
)
def test_a_call_that_fails_leaves_all_memory_movable(rig, stream, fault, error):
    """The first allocation of PyTorch's backward thread fails for want of a context."""
    client = start(rig)
    assert client.result_of("take", stream=stream, bytes=8 * MIB, **fault) == error
    take(client, 8, stream=stream)
    wait_until(lambda: client.status()["swap"]["resident_bytes"] == 8 * MIB)
    assert client.status()["swap"]["anchor"] is None
    assert client.stderr() == ""


def test_a_capture_gets_its_own_memory_and_is_not_spoiled_by_other_streams(rig):
    client = start(rig)
    cached = take_and_give_back(client, 8)
    client.do("sync", stream="side")
    client.do("begin_capture", stream="side")
    assert take_and_give_back(client, 8) != cached
    assert take_and_give_back(client, 8, stream="side2") == cached
    take(client, 60, stream="side2")  # It needs the cached block's room.
    assert sum(client.do("end_capture", stream="side", graph="step")["nodes"].values()) == 2


def test_threads_share_the_pool(rig):
    client = start(rig, memory_limit="41MiB", env={"SIMCUDA_ALARM_MIB": "41"})
    for _ in range(3):
        addresses = client.do("take_all", form="async", stream="per_thread", bytes=4 * MIB, threads=4)["ids"]
        assert len(set(addresses)) == len(addresses) == 10
        for address in addresses:
            give_back(client, address)
        client.do("sync", stream="side")


# Each thread fills its memory behind a kernel, so a block that is given out too early gets a late fill.
# The race lasts until a line of input comes, since a fast host could finish a fixed one before any eviction.
RACING_THREADS = """
import random
from concurrent.futures import ThreadPoolExecutor
start()
size, pool, pause = c.c_size_t, c.c_void_p(), c.c_uint64(300)
arguments[0] = c.addressof(pause)
over = threading.Event()
assert cuda.cuDeviceGetDefaultMemPool(c.byref(pool), 0) == 0

def race(number):
    rng, stream, address, seen = random.Random(number), c.c_void_p(), c.c_uint64(), c.c_uint8()
    assert not (cuda.cuCtxSetCurrent(context) or cuda.cuStreamCreate(c.byref(stream), 1))
    while not over.is_set():
        while result := cuda.cuMemAllocAsync(c.byref(address), size(rng.choice([2, 4]) << 20), stream):
            assert result == 2  # The urgent process has the GPU.
        assert cuda.cuMemsetD8Async(address, number, size(1), stream) == 0
        launch(stream)
        if rng.random() < 0.3:
            assert not (cuda.cuMemcpyDtoHAsync_v2(c.byref(seen), address, size(1), stream)
                        or cuda.cuStreamSynchronize(stream))
            assert seen.value == number
        launch(stream)
        assert not (cuda.cuMemsetD8Async(address, 0, size(1), stream) or cuda.cuMemFreeAsync(address, stream))
        assert rng.random() < 0.9 or cuda.cuMemPoolTrimTo(pool, size(0)) == 0

races = ThreadPoolExecutor(4).map(race, range(1, 5))
print(flush=True)
sys.stdin.readline()
over.set()
list(races)
assert cuda.cuCtxSynchronize() == 0
print(flush=True)
sys.stdin.read()
"""


def test_racing_threads_keep_their_memory_apart_across_evictions(rig):
    urgent = rig.start(priority="high")
    program = rig.start_program([sys.executable, "-c", PRELUDE + RACING_THREADS], swap=1)
    program.read_line()

    def evict():
        time.sleep(0.1)
        for block in urgent.do("take_all", bytes=60 * MIB, most=1)["ids"]:
            give_back(urgent, block, form="plain")
        return program.status()["swap"]["evictions"]

    wait_until(lambda: evict() >= 4)  # More would mostly wait for the back-off.
    program.send("stop")
    program.read_line()
    assert allocated_mib(rig, program) == 0
