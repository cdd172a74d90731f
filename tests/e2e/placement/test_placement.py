"""Which device a process gets, what keeps others off it, and the queue."""

import collections
import os
import signal

import pytest
from harness import DEFT, CudaError, stays, wait_until
from placing import (
    DEVICE_UNAVAILABLE,
    FOURTEEN_INSTANCES,
    NO_DEVICE,
    applicant,
    devices_in,
    gpus,
    holders,
    machine,
    placed,
    queued,
    refusal,
    start_together,
    uuid_of,
)

pytestmark = pytest.mark.sim_only


def test_fourteen_exclusive_starts_get_an_instance_each_and_the_next_gets_a_killed_holders(rig):
    rig.env |= FOURTEEN_INSTANCES
    clients = [applicant(rig, exclusive=1, name=f"job{i}") for i in range(14)]
    instances = start_together(clients)
    assert len(set(instances)) == 14

    message = refusal(rig, exclusive=1)
    for client, (gpu, index) in zip(clients, instances, strict=True):
        assert (
            f"MIG {gpu}:{index} is held exclusively by job{clients.index(client)} (PID {client.pid},"
            in message
        )

    late = queued(rig, exclusive=1)
    assert "waiting for 1 exclusive device: MIG 0:0 is held" in late.stderr()
    assert [waiter["pid"] for waiter in gpus(rig)["queue"]] == [late.pid]
    clients[5].kill()
    assert devices_in(late.receive()) == [instances[5]]
    assert gpus(rig)["queue"] == []
    assert len(os.listdir(f"/proc/{late.pid}/task")) == 2  # deft-queue has gone, and deft-ledger has come.


def test_two_hundred_starts_spread_evenly(rig):
    rig.env |= FOURTEEN_INSTANCES
    loads = collections.Counter(start_together([applicant(rig) for _ in range(200)]))
    assert sorted(loads.values()) == [14] * 10 + [15] * 4


@pytest.mark.parametrize("route", ["import", "dlsym", "proc", "proc_v1"])
def test_every_route_to_cuda_is_placed(rig, route):
    machine(rig, 2)
    assert [placed(rig, route=route).devices for _ in range(2)] == [[0], [1]]


def test_several_devices_are_taken_together_or_not_at_all(rig):
    machine(rig, 3)
    assert placed(rig, gpu="auto:2", exclusive=1).devices == [0, 1]
    assert "cannot get 2 exclusive devices" in refusal(rig, gpu="auto:2", exclusive=1)
    assert "cannot ever get 4 devices" in refusal(rig, gpu="auto:4", gpu_wait="forever")
    assert placed(rig, exclusive=1).devices == [2]


def test_gaps_denied_gpus_and_empty_mig_gpus_are_passed_over(rig):
    machine(rig, 5, mig=",x--x--x,,-", denied="2", quirks="prohibited")
    assert {placed(rig, exclusive=1).devices[0] for _ in range(4)} == {(1, 0), (1, 3), (1, 6), 4}
    refusal(rig, exclusive=1)


@pytest.mark.parametrize(
    ("visible", "allowed"),
    [
        ("2", {2}),
        ("2,1", {1, 2}),
        (" 1, +2", {1, 2}),
        ("1,-1,2", {1}),
        ("1,9,2", {1}),
        (f"{uuid_of(2)},{uuid_of(1)}", {1, 2}),
        (uuid_of(2)[:8], {2}),
        (f"1,{uuid_of(2)}", {1, 2}),
        ("3", {(3, 0), (3, 2)}),
        (uuid_of(3), {(3, 0), (3, 2)}),
        (uuid_of(3, 2), {(3, 2)}),
        (f"MIG-{uuid_of(3)}/9/0", {(3, 2)}),
    ],
)
def test_the_choice_stays_within_visible_devices(rig, visible, allowed):
    machine(rig, 4, mig=",,,x-x")
    rig.env["CUDA_VISIBLE_DEVICES"] = visible
    assert {placed(rig, exclusive=1).devices[0] for _ in allowed} == allowed
    refusal(rig, exclusive=1)


@pytest.mark.parametrize("visible", ["", "-1", "NoDevFiles", "1,1", "GPU-5"])
def test_a_list_that_allows_nothing_gives_cudas_own_error(rig, visible):
    machine(rig, 2)
    client = applicant(rig, env={"CUDA_VISIBLE_DEVICES": visible})
    assert (client.result_of("init"), client.stderr()) == (NO_DEVICE, "")


def test_indices_count_only_the_gpus_that_may_be_opened(rig):
    machine(rig, 3, denied="0")
    assert placed(rig, env={"CUDA_VISIBLE_DEVICES": "1"}).devices == [2]


def test_indices_among_different_models_are_not_guessed(rig):
    machine(rig, 3, quirks="mixed_models")
    rig.env["CUDA_VISIBLE_DEVICES"] = "1,2"
    assert "CUDA_DEVICE_ORDER=PCI_BUS_ID" in refusal(rig, exclusive=1)
    assert placed(rig, env={"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}).devices == [1]


@pytest.mark.parametrize("quirks", ["", "hidden_pids", "host_pids", "no_processes", "no_memory", "crowded"])
def test_a_process_without_deft_counts_and_one_with_it_counts_once(rig, quirks):
    machine(rig, 2, quirks=quirks)
    rig.start(deft=False)
    client = placed(rig, exclusive=1)
    assert client.devices == [1]
    client.open()
    assert gpus(rig)["devices"][1]["load"] == 1
    assert "GPU 0 is used by" in refusal(rig, exclusive=1)


def test_unplaced_deft_processes_count_when_nvml_tells_nothing(rig):
    machine(rig, 2, quirks="no_memory no_processes")
    rig.start(name="old")
    assert placed(rig, exclusive=1).devices == [1]
    assert "GPU 0 is used by old" in refusal(rig, exclusive=1)


@pytest.mark.parametrize("quirks", ["", "hidden_pids", "host_pids"])
def test_requested_memory_is_kept_and_counted_once(rig, quirks):
    machine(rig, 1, mig="x", quirks=quirks)
    first = placed(rig, memory_request="6GiB")
    assert "with 4.0 GiB free" in refusal(rig, memory_request="50%")
    first.open()
    placed(rig, memory_request="3.9GiB")
    assert "of at most 10.0 GiB" in refusal(rig, memory_request="11GiB", gpu_wait="forever")


@pytest.mark.parametrize("quirks", ["", "hidden_pids"])
@pytest.mark.parametrize("shares", [[50, 50], [70, 20, 10]])
def test_shares_that_add_up_to_the_whole_device_fit_and_no_more(rig, quirks, shares):
    machine(rig, 1, quirks=quirks)
    for share in shares:
        placed(rig, memory_request=f"{share}%").open()
    assert "cannot get 1 device with 5% free" in refusal(rig, memory_request="5%")


def test_urgent_processes_are_kept_apart(rig):
    machine(rig, 2)
    assert placed(rig, priority="high").devices == [0]
    for _ in range(3):
        placed(rig, env={"CUDA_VISIBLE_DEVICES": "1"})
    assert placed(rig, priority="high").devices == [1]


def test_each_instance_has_a_priority_table_of_its_own(rig):
    machine(rig, 1, mig="xx")
    urgent = rig.start(gpu="auto", priority="high")
    apart, beside = [
        rig.start(priority="low", min_share=0, env={"CUDA_VISIBLE_DEVICES": uuid_of(0, i)}) for i in (1, 0)
    ]
    urgent.block()
    for client in (apart, beside):
        client.do("launch", count=10, thread="worker", wait=False)
    wait_until(lambda: apart.completed() == 10 and beside.status()["state"] == "held")
    assert not apart.status()["outranked"]


@pytest.mark.parametrize("context", ["primary", "created"])
def test_an_exclusive_holder_keeps_out_processes_that_asked_for_no_placement(rig, context):
    machine(rig, 2)
    holder = placed(rig, exclusive=1, name="owner")
    holder.open()
    other = rig.start(devices=())
    assert other.result_of("open", context=context) == DEVICE_UNAVAILABLE
    assert "held exclusively by owner" in other.stderr()
    other.open(1, context)
    rig.start(mode="off")
    holder.kill()
    other.open(0, context)


def test_the_queue_is_first_come_first_served_and_a_stopped_process_holds_nobody_up(rig):
    holder = placed(rig, exclusive=1)
    first, second, third = [queued(rig, exclusive=1) for _ in range(3)]
    assert [waiter["pid"] for waiter in gpus(rig)["queue"]] == [first.pid, second.pid, third.pid]
    first.signal(signal.SIGSTOP)
    holder.kill()
    second.receive()
    first.signal(signal.SIGCONT)
    wait_until(lambda: not gpus(rig)["queue"][0]["stopped"])
    second.kill()
    first.receive()
    assert [waiter["pid"] for waiter in gpus(rig)["queue"]] == [third.pid]


def test_a_waiter_is_not_overtaken_but_leaves_other_devices_in_use(rig):
    machine(rig, 2)
    sharers = [placed(rig) for _ in range(2)]
    waiter = queued(rig, exclusive=1)
    assert [placed(rig).devices for _ in range(2)] == [[1], [1]]
    assert "1 ahead in the queue" in refusal(rig, env={"CUDA_VISIBLE_DEVICES": "0"})
    sharers[0].kill()
    assert devices_in(waiter.receive()) == [0]


def test_a_wait_ends_in_time_and_is_not_repeated(rig):
    placed(rig, exclusive=1)
    waiter = queued(rig, gpu_wait="0.2s")
    with pytest.raises(CudaError):
        waiter.receive()
    assert waiter.result_of("init") == DEVICE_UNAVAILABLE
    assert waiter.stderr().count("cannot get 1 device in 0.2 s: GPU 0 is held exclusively") == 1
    assert gpus(rig)["queue"] == []


def test_a_refused_process_gets_a_device_that_has_come_free(rig):
    holder, client = placed(rig, exclusive=1), applicant(rig)
    assert client.result_of("init") == DEVICE_UNAVAILABLE
    holder.kill()
    assert devices_in(client.do("init")) == [0]


def test_a_stopped_holder_keeps_its_device_and_a_forked_child_does_not(rig):
    holder = placed(rig, exclusive=1)
    holder.open()
    holder.do("fork", child="linger")
    waiter = queued(rig, exclusive=1)
    holder.signal(signal.SIGSTOP)
    assert stays(lambda: len(gpus(rig)["queue"]) == 1, 0.3)
    holder.signal(signal.SIGKILL)
    waiter.receive()


def test_threads_that_start_cuda_together_reserve_once(rig):
    machine(rig, 2)
    client = applicant(rig, exclusive=1)
    for thread in "abcd":
        client.do("init", thread=thread, wait=False)
    assert [devices_in(client.do("join", thread=thread)) for thread in "abcd"] == [[0]] * 4
    assert len(holders(rig)) == 1


def test_ceilings_lower_requests_with_a_warning(rig):
    machine(rig, 4)
    config = rig.root / "deft.conf"
    config.write_text("DEFT_MAX_MEMORY=8GiB\nDEFT_MAX_EXCLUSIVE=2\n")
    rig.env["DEFT_CONFIG"] = str(config)
    clients = [applicant(rig, exclusive=1, memory_request="50%") for _ in range(4)]
    start_together(clients)
    assert sorted(holder["exclusive"] for holder in holders(rig)) == [False, False, True, True]
    assert {holder["reserved_bytes"] for holder in holders(rig)} == {8 << 30}
    assert sum("DEFT_EXCLUSIVE is lowered" in client.stderr() for client in clients) == 2
    assert all("DEFT_MEMORY_REQUEST is lowered to 8.0 GiB" in client.stderr() for client in clients)


@pytest.mark.parametrize("fault", ["nvml", "version", "foreign"])
def test_after_a_fault_only_an_exclusive_process_fails(rig, fault):
    machine(rig, 2)
    placed(rig).kill()
    ledger = rig.dir / "placement.ledger"
    if fault == "nvml":
        rig.env["SIMNVML_QUIRKS"] = "no_driver"
    else:
        ledger.write_bytes(b"DEFTLDGR\2" + ledger.read_bytes()[9:] if fault == "version" else b"other data")
    client = placed(rig)
    client.open()
    assert client.devices == [0, 1]
    assert client.stderr().count("\n") == client.stderr().count("running without placement") == 1
    refusal(rig, exclusive=1)


def test_a_ledger_full_of_noise_still_works(rig):
    placed(rig).kill()
    ledger = rig.dir / "placement.ledger"
    content = ledger.read_bytes()
    ledger.write_bytes(content[:16] + b"\xff" * (len(content) - 16))
    holder = placed(rig, exclusive=1)
    waiter = queued(rig, exclusive=1)
    assert len(gpus(rig)["queue"]) == 1
    holder.kill()
    waiter.receive()


@pytest.mark.parametrize("lose", [os.unlink, lambda path: os.truncate(path, 0)], ids=["deleted", "emptied"])
def test_a_newcomer_lets_the_holders_of_a_lost_ledger_come_back_first(rig, lose):
    holder = rig.start(deft=False, prefix=[DEFT, "run", "--gpu=auto", "--exclusive", "--name=owner"])
    newcomer = applicant(rig)
    lose(rig.dir / "placement.ledger")
    assert newcomer.result_of("init") == DEVICE_UNAVAILABLE
    assert f"held exclusively by owner (PID {holder.pid}" in newcomer.stderr()


def test_an_emptied_ledger_gives_away_no_device_whose_holder_has_no_context_yet(rig):
    placed(rig, exclusive=1)
    newcomer = applicant(rig)
    os.truncate(rig.dir / "placement.ledger", 0)
    assert newcomer.result_of("init") == DEVICE_UNAVAILABLE


def test_a_command_keeps_a_reservation_that_was_overwritten_before_it_started_cuda(rig):
    holder = rig.start(deft=False, devices=(), prefix=[DEFT, "run", "--gpu=auto", "--exclusive", "--"])
    (rig.dir / "placement.ledger").write_text("other data")
    holder.do("init")
    wait_until(lambda: "recorded its reservation again" in holder.stderr())
    assert f"(PID {holder.pid}" in refusal(rig)


def test_the_ledger_is_open_to_all_whatever_the_umask(rig):
    placed(rig, prefix=["sh", "-c", 'umask 077; exec "$@"', "sh"])
    assert (rig.dir / "placement.ledger").stat().st_mode & 0o777 == 0o666


@pytest.mark.parametrize("options", [{}, {"gpu": "off"}, {"gpu": "auto", "mode": "off"}])
def test_without_placement_nothing_changes(rig, options):
    machine(rig, 2)
    client = rig.start(**options)
    assert (devices_in(client.do("init")), client.stderr()) == ([0, 1], "")
    with open(f"/proc/{client.pid}/maps") as maps:
        assert "nvidia-ml" not in maps.read()
    assert not (rig.dir / "placement.ledger").exists()


@pytest.mark.parametrize(
    ("option", "value"), [("exclusive", 1), ("memory_request", "1GiB"), ("gpu_wait", "5s")]
)
def test_an_option_of_placement_is_not_ignored_silently(rig, option, value):
    warning = f"DEFT_{option.upper()} has no effect without DEFT_GPU"
    assert warning in rig.deft("run", f"--{option.replace('_', '-')}={value}", "true").stderr
    assert warning in rig.start(**{option: value}).stderr()


def test_a_default_wait_troubles_nobody_who_asks_for_no_device(rig):
    (rig.root / "deft.conf").write_text("DEFT_GPU_WAIT=10min\n")
    assert rig.start(config=rig.root / "deft.conf").stderr() == ""
