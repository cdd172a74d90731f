"""Requested memory is kept from all others, and a parked process lends its exclusive GPU."""

import struct

import cuda_names as cuda
import pytest
from harness import DEFT, stays, wait_until
from placing import DEVICE_UNAVAILABLE, devices_in, gpus, holders, machine, placed, queued, refusal
from stage import wait_for_state

pytestmark = pytest.mark.sim_only
MIB = 1 << 20
BLOCK = 64 * MIB
CONTEXT_MIB = 500
REQUEST_MIB = 2048


@pytest.fixture(autouse=True)
def small_device(rig):
    rig.env["SIMCUDA_MEMORY_MIB"] = "4096"


def start_service(rig, **options):
    return rig.start(gpu="auto", memory_request=f"{REQUEST_MIB}MiB", **options)


def fill(client, form="plain"):
    """The MiB that it gets."""
    return len(client.do("take_all", form=form, bytes=BLOCK, stream="side")["ids"]) * BLOCK // MIB


def unreserved(contexts):
    """In MiB, and in whole blocks."""
    return (4096 - REQUEST_MIB - contexts * CONTEXT_MIB) * MIB // BLOCK * BLOCK // MIB


def test_a_process_that_asks_for_nothing_leaves_a_later_request_alone(rig):
    student = rig.start()
    pool = student.do("create_pool")["pool"]
    service = start_service(rig)
    assert round(student.do("memory_info")["free"] / MIB) == 4096 - REQUEST_MIB - 2 * CONTEXT_MIB
    for form in ("plain", "array", "handle", "async", "pool"):
        ids = student.do("take_all", form=form, bytes=BLOCK, pool=pool)["ids"]
        assert len(ids) * 64 == unreserved(2), form
        service.do("give_back", id=service.do("take", bytes=REQUEST_MIB * MIB)["id"])
        for each in ids:
            student.do("give_back", form=form, id=each)
        student.do("sync")
    assert fill(student) == unreserved(2)  # Its pool gives back what it kept.
    assert student.stderr().count("2.0 GiB is reserved for other processes") == 1


def test_a_graph_and_a_context_are_refused_too(rig):
    start_service(rig)
    student = rig.start()
    fill(student)
    assert student.result_of("build_graph", nodes=[{"allocate": BLOCK}]) == cuda.OUT_OF_MEMORY
    student.do("retain")
    late = rig.start(devices=())
    assert late.result_of("open") == cuda.OUT_OF_MEMORY
    assert "a context of 600 MiB does not fit" in late.stderr()


@pytest.mark.parametrize("form", ["plain", "async"])
def test_what_the_holder_has_allocated_is_not_kept_twice(rig, form):
    service = start_service(rig)
    service.do("take", form=form, bytes=1536 * MIB)
    assert fill(rig.start()) == unreserved(2)


def test_racing_neighbours_never_take_what_the_holder_frees(rig):
    service = start_service(rig)
    students = [rig.start() for _ in range(2)]
    taken = 0
    for _ in range(20):
        for student in students:
            student.send("take_all", bytes=BLOCK, threads=2)
        service.do("give_back", id=service.do("take", bytes=REQUEST_MIB * MIB)["id"])
        taken += sum(len(student.receive()["ids"]) for student in students)
    assert taken * 64 == unreserved(3)


def test_the_service_can_restart_and_its_memory_is_free_once_it_has_gone(rig):
    service, student = start_service(rig), rig.start()
    fill(student)
    service.kill()
    service = start_service(rig)
    assert fill(service) == REQUEST_MIB
    service.kill()
    assert fill(student) >= REQUEST_MIB


def test_the_children_of_a_command_share_its_request(rig):
    script = '"$@" </dev/null; exec "$@"'
    prefix = [DEFT, "run", "--gpu=auto", "--memory-request=2GiB", "--", "sh", "-c", script, "sh"]
    command = rig.start(deft=False, devices=(), prefix=prefix)
    student = rig.start()
    assert fill(student) == unreserved(1)
    command.open()
    assert fill(command) == (REQUEST_MIB - CONTEXT_MIB) // 64 * 64


def test_each_of_two_halves_gets_its_own(rig):
    first, second = [rig.start(gpu="auto", memory_request="50%") for _ in range(2)]
    assert min(fill(first), fill(second)) >= (2048 - 600) // 64 * 64


@pytest.mark.parametrize(("swap", "mib"), [(0, REQUEST_MIB), (1, 64)])
def test_a_parked_holder_keeps_its_request_and_the_room_to_wake(rig, swap, mib):
    service = start_service(rig, park_after="100ms", swap=swap)
    service.do("take", bytes=mib * MIB)
    wait_for_state(service, "parked")
    assert 0 < fill(rig.start()) <= unreserved(2)
    service.do("launch", sync_every=1)
    assert (service.completed(), service.stderr()) == (1, "")


def test_a_process_does_not_wake_into_reserved_memory(rig):
    sleeper = rig.start(park_after="100ms")
    sleeper.do("take", bytes=2048 * MIB)
    wait_for_state(sleeper, "parked")
    service = start_service(rig)
    sleeper.send("launch", sync_every=1)
    wait_until(lambda: "waiting to go on" in sleeper.stderr())
    service.kill()
    sleeper.receive()


def test_nothing_is_kept_for_a_holder_of_the_first_release(rig):
    placed(rig, memory_request="2GiB")
    extension_of_first_entry = 4096 + 2048 - 296  # That release leaves it as it finds it.
    with (rig.dir / "placement.ledger").open("r+b") as ledger:
        ledger.seek(extension_of_first_entry)
        ledger.write(struct.pack("I", 0))
    assert fill(rig.start()) > REQUEST_MIB
    assert len(holders(rig)) == 1


def test_a_new_context_leaves_the_room_of_a_restore_that_has_been_announced(rig):
    sleeper = rig.start(park_after="500ms", env={"SIMCUDA_CHECKPOINT_LOADS": "1"})
    other = rig.start(devices=())
    sleeper.do("take", bytes=3400 * MIB)
    wait_for_state(sleeper, "parked")
    sleeper.send("launch", sync_every=1)
    wait_until(lambda: sleeper.stderr().count("about to load") == 2)  # The driver has yet to take the room.
    result = other.result_of("open")
    sleeper.receive()
    assert result == cuda.OUT_OF_MEMORY


def test_a_neighbour_that_fits_is_not_refused_while_the_holder_parks(rig):
    service = start_service(rig, park_after="500ms", env={"SIMCUDA_CHECKPOINT_LOADS": "1"})
    student = rig.start()
    service.do("take", bytes=REQUEST_MIB * MIB)
    wait_until(lambda: "about to load" in service.stderr())
    student.do("take", bytes=768 * MIB)


def test_a_victim_makes_room_beside_a_request_and_still_counts_against_its_quota(rig):
    (rig.root / "deft.conf").write_text("DEFT_MEMORY_QUOTA=100MiB\n")
    rig.env |= {"SIMCUDA_MEMORY_MIB": "1124", "SIMNVML_PROCESS_MIB": "2"}
    service = rig.start(gpu="auto", memory_request="512MiB")
    batch = rig.start(priority="low", swap=1, config=rig.root / "deft.conf")
    urgent = rig.start(priority="high")
    rig.start(deft=False).do("take", bytes=512 * MIB)
    batch.do("take", bytes=BLOCK)
    urgent.do("take", bytes=BLOCK)
    assert gpus(rig)["devices"][0]["quotas"][0]["used_bytes"] >= BLOCK
    service.do("take", bytes=512 * MIB)


def parked_notebook(rig, **options):
    notebook = rig.start(gpu="auto", exclusive=1, park_after="100ms", name="notebook", **options)
    notebook.do("take", bytes=2 * MIB)
    wait_until(lambda: holders(rig)[0]["lends_above"] == 50)
    return notebook


@pytest.mark.parametrize(
    ("swap", "options"),
    [(0, {}), (0, {"gpu": "auto"}), *[(swap, {"gpu": "auto", "exclusive": 1}) for swap in (0, 1)]],
)
def test_a_parked_holder_lends_its_gpu_and_waits_for_it(rig, swap, options):
    notebook = parked_notebook(rig, memory_request="3GiB", swap=swap)
    service = rig.start(priority="high", **options)
    address = service.do("take", bytes=3072 * MIB)["id"]
    service.do("give_back", id=address)
    notebook.send("launch", sync_every=1)
    wait_until(lambda: f"(PID {service.pid}), and waits" in notebook.stderr())
    assert stays(lambda: notebook.status()["state"] == "parked", 0.3)
    service.kill()
    notebook.receive()
    notebook.block()
    assert "held exclusively by notebook" in refusal(rig, priority="high")
    assert rig.start(devices=(), priority="high").result_of("open") == DEVICE_UNAVAILABLE


def test_it_lends_only_to_the_more_urgent_also_past_a_waiter(rig):
    notebook = parked_notebook(rig)
    assert "exclusive (lends)" in rig.deft("gpus").stdout
    assert rig.start(devices=()).result_of("open") == DEVICE_UNAVAILABLE
    queued(rig, exclusive=1)
    assert placed(rig, priority="high", exclusive=1).devices == [0]
    assert rig.start(devices=(), priority="100").result_of("open") == DEVICE_UNAVAILABLE
    assert notebook.stderr() == ""


def test_a_free_gpu_is_taken_before_a_lent_one_and_a_waiter_gets_one_that_becomes_lent(rig):
    machine(rig, 2)
    notebook = parked_notebook(rig)
    assert placed(rig, priority="high", exclusive=1).devices == [1]
    notebook.block()
    waiter = queued(rig, priority="high")
    notebook.release()
    assert devices_in(waiter.receive()) == [0]


def test_managed_memory_needs_no_room_beside_a_request(rig):
    student = rig.start()
    start_service(rig)
    assert student.result_of("take", bytes=2048 * MIB) == cuda.OUT_OF_MEMORY
    assert student.result_of("take", bytes=2048 * MIB, form="managed") == 0
