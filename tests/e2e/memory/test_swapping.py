"""DEFT_SWAP. On the simulated driver, released memory loses its content, and a stray access is fatal."""

import json
import select
import signal
import time

import cuda_names as cuda
import pytest
from harness import checksum_of, stays, wait_until
from observing import read_trace
from swapping import MIB, SMALL_GPU, UNIT_MIB, Buffer, Trainer, host_mib, resident_mib, wait_until_resident

pytestmark = pytest.mark.sim_only


@pytest.fixture(autouse=True)
def _small_gpu(rig):
    rig.env |= SMALL_GPU


@pytest.fixture
def urgent(rig, _small_gpu):
    return rig.start(priority="high")


def batch(rig, **arguments):
    return rig.start(**{"priority": "low", "swap": 1} | arguments)


def take(client, mib, **arguments):
    return client.do("take", bytes=mib * MIB, **arguments)["id"]


def is_refused(client, mib, **arguments):
    return client.result_of("take", bytes=mib * MIB, **arguments) == cuda.OUT_OF_MEMORY


def waits(client):
    """Whether the command that was sent last stays without an answer."""
    return not select.select([client.process.stdout], [], [], 0.2)[0]


@pytest.mark.parametrize(("form", "route"), [("plain", "proc"), ("plain", "import"), ("handles", "dlsym")])
def test_a_victim_gives_what_is_needed_and_goes_on_when_there_is_room(rig, urgent, form, route):
    victim = batch(rig, route=route)
    buffer = Buffer(victim, 48, form)
    block = take(urgent, 28)  # 12 MiB are free.
    assert 50 - 16 - 2 * UNIT_MIB <= resident_mib(rig, victim) <= 50 - 16
    victim.send("ask_if_capturing")  # It has no hook.
    assert waits(victim)
    urgent.do("give_back", id=block)
    victim.receive()
    assert resident_mib(rig, victim) == 50
    assert buffer.is_intact()
    buffer.free()
    assert resident_mib(rig, victim) == 2
    assert victim.stderr() == urgent.stderr() == ""


def test_training_that_is_evicted_again_and_again_gives_the_same_result(rig, urgent, mode):
    victim = batch(rig, mode=mode)
    trainer = Trainer(victim)
    weights = Buffer(victim, 2)
    for _ in range(12 if mode == "gate" else 3):
        block = take(urgent, 60)
        assert resident_mib(rig, victim) == 2
        launches = victim.status()["launches"]
        urgent.do("give_back", id=block)
        wait_until(lambda: victim.status()["launches"] > launches + 25)  # noqa: B023
    assert trainer.finish() > 0
    assert weights.is_intact()


def test_host_memory_serves_the_next_eviction_and_is_released_beside_training(rig, urgent):
    victim = batch(rig, env={"SIMCUDA_STRICT_UNPIN": "1"})
    buffer, trainer = Buffer(victim, 48), Trainer(victim)
    before = host_mib(victim)
    for _ in range(3):
        urgent.do("give_back", id=take(urgent, 60))
        victim.do("ask_if_capturing")
        assert 40 < host_mib(victim) - before < 70
    wait_until(lambda: host_mib(victim) - before < 10)
    assert trainer.finish() > 0
    assert buffer.is_intact()
    assert victim.stderr() == ""


def test_host_memory_stays_pinned_while_a_kernel_waits_for_a_later_launch(rig, urgent):
    victim = batch(rig, env={"SIMCUDA_STRICT_UNPIN": "1"})
    Buffer(victim, 48)
    before = host_mib(victim)
    urgent.do("give_back", id=take(urgent, 60))
    victim.block(stream="side")
    assert stays(lambda: host_mib(victim) - before > 40, 1.5)
    victim.release(by_kernel=True, stream="side2")
    wait_until(lambda: host_mib(victim) - before < 10)


def test_host_memory_is_released_after_its_context_has_ended(rig, urgent):
    victim = batch(rig)
    Buffer(victim, 48)
    before = host_mib(victim)
    urgent.do("give_back", id=take(urgent, 60))
    victim.do("close", how="reset")
    wait_until(lambda: host_mib(victim) - before < 10)


def test_a_graph_stays_valid(rig, urgent):
    victim = batch(rig)
    state = Buffer(victim, 4)
    start = state.do("read_fold")["checksum"]
    victim.do("begin_capture", stream="side")
    state.do("fold", count=3, stream="side")
    victim.do("end_capture", stream="side", graph="step")
    for _ in range(3):
        victim.do("launch_graph", stream="side", graph="step", count=2)
        urgent.do("give_back", id=take(urgent, 60))
    assert state.do("read_fold")["checksum"] == checksum_of([1, 2, 3] * 6, start)


def test_a_victim_that_is_held_with_work_queued_is_evicted(rig, urgent, mode):
    victim = batch(rig, mode=mode, min_share=0)
    buffer = Buffer(victim, 16)
    trainer = Trainer(victim)
    urgent.block()
    wait_until(lambda: victim.status()["state"] == "held")
    block = take(urgent, 50)
    urgent.do("give_back", id=block)
    wait_until(lambda: victim.status()["state"] == "held" and resident_mib(rig, victim) == 20)
    urgent.release()
    assert trainer.finish() > 0
    assert buffer.is_intact()


@pytest.mark.parametrize("form", ["pitched", "array", "async", "handle"])
def test_any_kind_of_allocation_gets_room(rig, urgent, form):
    buffer = Buffer(batch(rig), 56)
    urgent.do("give_back", id=take(urgent, 32, form=form), form=form)
    urgent.exit()
    assert buffer.is_intact()


def test_a_new_context_and_a_first_launch_get_room(rig):
    victim = batch(rig)
    buffer = Buffer(victim, 62)
    newcomer = rig.start(priority="high", env={"SIMNVML_PROCESS_MIB": "12", "SIMCUDA_FIRST_LAUNCH_MIB": "20"})
    newcomer.do("launch", sync_every=1)
    assert newcomer.completed() == 1
    newcomer.exit()
    assert buffer.is_intact()


def test_the_idle_go_before_the_busy_and_then_the_lowest_priority(rig, urgent):
    busy, low, normal = batch(rig, priority=5), batch(rig), batch(rig, priority="normal")
    for client, mib in [(busy, 14), (low, 16), (normal, 16)]:
        Buffer(client, mib)
    Trainer(busy, us=20_000, sync_every=0)
    time.sleep(0.2)
    take(urgent, 12)
    assert [resident_mib(rig, client) < 18 for client in (busy, low, normal)] == [False, True, False]
    take(urgent, 16)
    assert [resident_mib(rig, client) < 18 for client in (busy, low, normal)] == [False, True, True]


def test_nobody_is_disturbed_in_vain(rig, urgent):
    victim = batch(rig, priority="normal")
    Buffer(victim, 40)
    assert is_refused(urgent, 62)
    for options in [{"priority": "low", "swap": 1}, {}, {"priority": "high", "memory_limit": "24MiB"}]:
        other = rig.start(**options)
        assert is_refused(other, 30)
        other.exit()
    assert resident_mib(rig, victim) == 42


def test_a_victim_keeps_what_it_has_requested(rig, urgent):
    victim = batch(rig, gpu="auto", memory_request="24MiB")
    Buffer(victim, 48)
    assert is_refused(urgent, 38)
    take(urgent, 36)
    assert resident_mib(rig, victim) == 26


def test_programs_see_what_can_be_freed_for_them(rig, urgent):
    Buffer(batch(rig, priority="normal"), 40)
    lower, capped = rig.start(priority="low"), rig.start(priority="high", memory_limit="30MiB")
    free = [client.do("memory_info")["free"] // MIB for client in (urgent, lower, capped)]
    assert free == [56, 16, 29]
    take(urgent, 56)


def test_two_servers_of_60_percent_both_answer(rig):
    servers = [Buffer(rig.start(swap=1), 38) for _ in range(2)]
    for _ in range(3):
        assert all(server.is_intact() for server in servers)
    for server in servers:
        server.begin_check()
    assert [server.client.receive() for server in servers] == [{"wrong": 0}] * 2


def test_two_busy_equals_both_make_progress(rig):
    clients = [rig.start(swap=1) for _ in range(2)]
    trainers = [Trainer(client) for client in clients]
    buffers = [Buffer(client, 34) for client in clients]
    for client in clients:
        launches = client.status()["launches"]
        wait_until(lambda: client.status()["launches"] > launches + 25)  # noqa: B023
    for trainer, buffer in reversed(list(zip(trainers, buffers, strict=True))):  # The resident one first.
        assert trainer.finish() > 0
        assert buffer.is_intact()


def test_a_victim_that_returns_evicts_one_below_it(rig, urgent):
    middle = Buffer(batch(rig, priority="normal"), 40)
    urgent.do("give_back", id=take(urgent, 56))
    lowest = Buffer(batch(rig), 40)
    assert middle.is_intact()
    middle.client.exit()
    assert lowest.is_intact()


def test_without_room_on_the_host_the_victim_stays(rig):
    tib = 2**20
    rig.env["SIMCUDA_MEMORY_MIB"] = str(64 * tib)
    victim, urgent = batch(rig), rig.start(priority="high")
    take(victim, 60 * tib, form="handle")  # Never touched.
    assert is_refused(urgent, 30 * tib, form="handle")
    assert resident_mib(rig, victim) == 60 * tib + 2
    victim.do("launch", sync_every=1)


def test_a_victim_whose_kernel_waits_for_a_later_call_stays_and_goes_on(rig, urgent):
    victim = batch(rig)
    buffer = Buffer(victim, 40)
    victim.block(stream="side")
    assert is_refused(urgent, 40)
    victim.release(by_kernel=True, stream="side2")
    victim.do("sync", stream="side")
    assert buffer.is_intact()
    assert "did not end within 5 s" in victim.stderr()


def test_a_capture_is_waited_for_and_a_free_does_not_spoil_it(rig, urgent):
    victim = batch(rig)
    buffer, scratch = Buffer(victim, 40), Buffer(victim, 4)
    victim.do("begin_capture", stream="side", mode="relaxed")
    scratch.free()
    urgent.send("take", bytes=40 * MIB)
    assert waits(urgent)
    victim.do("launch", stream="side")
    victim.send("end_capture", stream="side", graph="step")
    urgent.do("give_back", id=urgent.receive()["id"])
    assert victim.receive()["nodes"] == {"kernel": 1}
    take(victim, 2)
    assert resident_mib(rig, victim) == 44
    assert buffer.is_intact()


def test_a_free_waits_for_the_work_that_uses_the_memory(rig):
    client = batch(rig)
    buffer = Buffer(client, 4)
    buffer.do("fold", count=20, us=2000, stream="side")
    buffer.free()
    assert client.do("query", stream="side")["done"]


def test_a_stopped_victim_is_given_up_and_a_dead_asker_keeps_nothing(rig, urgent):
    victim = batch(rig)
    buffer = Buffer(victim, 40)
    victim.signal(signal.SIGSTOP)
    assert is_refused(urgent, 40)
    victim.signal(signal.SIGCONT)
    assert buffer.is_intact()
    wait_until(lambda: not is_refused(urgent, 40))
    buffer.begin_check()
    urgent.kill()
    assert victim.receive() == {"wrong": 0}


def test_a_swapped_process_exits_and_ends_on_ctrl_c(rig, urgent):
    # A shell that runs the tests in the background hands SIGINT on as ignored.
    leaves, interrupted = batch(rig), batch(rig, prefix=["env", "--default-signal=INT"])
    Buffer(leaves, 20)
    Buffer(interrupted, 20)
    take(urgent, 58)
    leaves.do("pid")
    assert leaves.exit() == 0
    take(urgent, 2)
    interrupted.send("launch")
    assert waits(interrupted)
    interrupted.signal(signal.SIGINT)
    assert interrupted.process.wait(10) == -signal.SIGINT


def test_shared_memory_stays_and_the_rest_moves(rig, urgent):
    victim = batch(rig)
    exported, registered, private = Buffer(victim, 8, "handles"), Buffer(victim, 8), Buffer(victim, 24)
    for handle in exported.handles:
        victim.do("export_handle", id=handle)
    registered.do("register_with_card", id=registered.address + MIB)
    assert is_refused(urgent, 46)
    urgent.do("give_back", id=take(urgent, 44))
    assert resident_mib(rig, victim) == 18
    assert all(buffer.is_intact() for buffer in (exported, registered, private))


def test_the_old_way_of_sharing_fails_with_a_message_that_names_the_option(rig):
    client = batch(rig)
    assert client.result_of("export_memory", id=take(client, 4)) == cuda.NOT_SUPPORTED
    assert "DEFT_SWAP" in client.stderr()


def test_handles_outlast_a_swap_however_they_are_mapped(rig, urgent):
    victim = batch(rig)
    buffer, unmapped = Buffer(victim, 4, "handles"), Buffer(victim, 4, "handles")
    unmapped.do("give_back", form="mapping")
    alias = victim.do("map_handles", ids=buffer.handles, bytes=buffer.bytes)["address"]
    buffer.do("set_access", id=alias, flags=1)
    victim.do("give_back", form="handle", id=buffer.handles[0])
    urgent.do("give_back", id=take(urgent, 60))
    assert victim.do("retain_handle", address=alias)["id"] == buffer.handles[0]
    assert buffer.do("get_access", id=alias)["flags"] == 1
    assert buffer.do("check_pattern", id=alias)["wrong"] == 0
    unmapped.address = victim.do("map_handles", ids=unmapped.handles, bytes=unmapped.bytes)["address"]
    unmapped.do("set_access")
    assert unmapped.is_intact()


def test_a_plain_allocation_behaves_as_one(rig, urgent):
    rig.env["SIMCUDA_DEVICES"] = "2"
    client = batch(rig, devices=(0, 1))
    before = client.do("take", bytes=5 * MIB + 1)["id"]
    assert client.do("address_range", id=before + 5 * MIB) == {"start": before, "bytes": 5 * MIB + 1}
    assert client.result_of("retain_handle", address=before) == cuda.INVALID_VALUE
    assert client.result_of("give_back", id=before + 2 * MIB) == cuda.INVALID_VALUE
    client.do("enable_peer", device=1, peer=0)
    after = take(client, 4)
    urgent.do("give_back", id=take(urgent, 60))
    assert [client.do("get_access", device=1, id=each)["flags"] for each in (before, after)] == [3, 3]
    client.do("close", how="reset")
    assert resident_mib(rig, client) == 2


def test_memory_on_a_second_device_is_evicted_too(rig):
    rig.env["SIMCUDA_DEVICES"] = "2"
    victim, urgent = batch(rig, devices=(0, 1)), rig.start(priority="high", devices=(1,))
    buffers = [Buffer(victim, 20, device=device) for device in (0, 1)]
    urgent.do("give_back", device=1, id=take(urgent, 60, device=1))
    assert [resident_mib(rig, victim, device) for device in (0, 1)] == [22, 2]
    assert all(buffer.is_intact() for buffer in buffers)


def test_an_old_driver_is_named_and_the_program_runs(rig):
    client = batch(rig, env={"SIMCUDA_VERSION": "12020"})
    assert Buffer(client, 4).is_intact()
    assert "DEFT_SWAP is ignored: it needs driver R555" in client.stderr()


def test_it_parks_without_a_checkpoint_and_a_full_gpu_loses_nothing(rig):
    client = rig.start(swap=1, park_after="100ms", env={"SIMCUDA_NO_CHECKPOINT": "1"})
    buffer = Buffer(client, 40)
    wait_until(lambda: client.status()["state"] == "parked")
    assert resident_mib(rig, client) == 2
    stranger = rig.start(deft=False)
    block = take(stranger, 30)
    buffer.begin_check()
    assert waits(client)
    stranger.do("give_back", id=block)
    assert client.receive() == {"wrong": 0}
    wait_until_resident(rig, client, 2)
    assert client.stderr() == ""


def test_a_process_that_wakes_from_a_checkpoint_gets_room(rig):
    rig.env["SIMCUDA_MEMORY_MIB"] = "256"  # It allows for 64 MiB more than it had.
    service = rig.start(priority="high", park_after="100ms")
    model = Buffer(service, 8)
    wait_until(lambda: service.status()["state"] == "parked")
    victim = batch(rig)
    take(victim, 250)
    assert model.is_intact()
    assert resident_mib(rig, victim) < 250


def test_members_leave_the_room_of_a_restore_that_has_been_announced(rig):
    rig.env["SIMCUDA_MEMORY_MIB"] = "256"
    other = rig.start(priority="high")
    waker = rig.start(park_after="300ms", env={"SIMCUDA_CHECKPOINT_LOADS": "1"})
    take(waker, 128)
    wait_until(lambda: waker.status()["state"] == "parked")
    waker.send("launch", sync_every=1)
    wait_until(lambda: waker.stderr().count("about to load") == 2)
    assert is_refused(other, 200)
    waker.receive()
    assert waker.completed() == 1


def test_a_trace_that_is_moved_during_a_swap_begins_anew_with_the_swap_and_the_memory(rig):
    path, all_swapped = rig.root / "trace.json", '"args":{"resident":0,"swapped":40}'
    urgent = rig.start(priority="high")
    victim = batch(rig, trace=path, name="trainer")
    buffer = Buffer(victim, 40)
    block = take(urgent, 60)
    wait_until(lambda: path.exists() and all_swapped in path.read_text())
    old = path.rename(rig.root / "old")
    urgent.do("give_back", id=block)
    assert buffer.is_intact()
    assert victim.exit() == 0
    [(left, returned)] = read_trace(path)["trainer"]["swapped"]
    assert read_trace(old)["trainer"]["swapped"] == [(left, None)] and returned > left
    assert all_swapped in path.read_text()


def test_a_trace_shows_the_absence_and_for_whom(rig):
    path = rig.root / "trace.json"
    urgent = rig.start(priority="high", name='the "server"')
    victim = batch(rig, trace=path, name="trainer")
    buffer = Buffer(victim, 40)
    block = take(urgent, 60)
    wait_until(lambda: path.exists() and '"args":{"resident":0,"swapped":40}' in path.read_text())
    urgent.do("give_back", id=block)
    assert buffer.is_intact()
    assert victim.exit() == 0
    events = read_trace(path)["trainer"]
    ((left, returned),), ((made_room, _),) = events["swapped"], events["made room"]
    assert left <= made_room < returned
    (mark,) = (event for event in json.loads(path.read_text() + "]") if event["name"] == "made room")
    assert mark["args"] == {"name": 'the "server"', "pid": urgent.pid}
