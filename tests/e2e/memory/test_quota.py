"""DEFT_MEMORY_QUOTA bounds all of an account's processes together."""

import os
import signal

import cuda_names as cuda
import pytest
from harness import DEFT, wait_until
from placing import devices_in, gpus, placed, queued, refusal
from stage import wait_for_state

MIB = 1 << 20
BLOCK = 64 * MIB
QUOTA = 1000 * MIB
FITTING = QUOTA // BLOCK


def configure(rig, text="DEFT_MEMORY_QUOTA=1000MiB"):
    (rig.root / "deft.conf").write_text(text + "\n")
    rig.env["DEFT_CONFIG"] = str(rig.root / "deft.conf")


@pytest.fixture(autouse=True)
def quota(rig):
    configure(rig)


def take_all(client, form="plain", **arguments):
    return client.do("take_all", form=form, bytes=BLOCK, stream="side", **arguments)["ids"]


def free_mib(client):
    """The client's own small buffers take less than 1 MiB."""
    return round(client.do("memory_info")["free"] / MIB)


def quotas(rig):
    return [account for device in gpus(rig)["devices"] for account in device["quotas"]]


@pytest.mark.parametrize("form", ["plain", "array", "handle", "async"])
def test_processes_that_allocate_at_once_fill_the_quota_exactly(rig, form):
    clients = [rig.start() for _ in range(3)]
    for _ in range(5):
        for client in clients:
            client.send("take_all", form=form, bytes=BLOCK, stream="side", threads=2)
        taken = [client.receive()["ids"] for client in clients]
        assert sum(map(len, taken)) == FITTING
        for client, ids in zip(clients, taken, strict=True):
            for each in ids:
                client.do("give_back", form=form, id=each, stream="side")
            client.do("sync", stream="side")


def test_programs_see_what_is_left_and_are_told_why_they_get_no_more(rig):
    first, second, capped = rig.start(), rig.start(), rig.start(memory_limit="100MiB")
    first.do("take", bytes=600 * MIB)
    assert (free_mib(second), second.do("memory_info")["device_total"]) == (400, QUOTA)
    assert free_mib(capped) == 100
    assert capped.result_of("take", bytes=200 * MIB) == cuda.OUT_OF_MEMORY
    for _ in range(2):
        assert second.result_of("take", bytes=500 * MIB) == cuda.OUT_OF_MEMORY
    assert second.stderr().count("has 400 MiB left of its DEFT_MEMORY_QUOTA of 1000 MiB") == 1
    assert first.stderr() == capped.stderr() == ""


def test_deft_gpus_shows_each_accounts_quota_and_use(rig):
    for _ in range(2):
        rig.start().do("take", bytes=300 * MIB)
    [account] = quotas(rig)
    assert (account["quota_bytes"], account["used_bytes"] // MIB, account["processes"]) == (QUOTA, 600, 2)
    assert account["account"].startswith("user ")
    assert f"{account['account']} 2 600 MiB 1000 MiB" in " ".join(rig.deft("gpus").stdout.split())


@pytest.mark.sim_only  # A real driver may crash a forked child.
@pytest.mark.parametrize("end", ["kill", "exit", "reset"])
def test_any_end_frees_the_quota_but_a_stop_does_not(rig, end):
    first, second = rig.start(), rig.start()
    take_all(first)
    first.do("fork", child="linger")
    first.signal(signal.SIGSTOP)
    assert take_all(second) == []
    first.signal(signal.SIGKILL if end == "kill" else signal.SIGCONT)
    if end == "exit":
        first.exit()
    elif end == "reset":
        first.do("close", how="reset")
    wait_until(lambda: free_mib(second) == 1000)
    assert len(take_all(second)) == FITTING


@pytest.mark.sim_only
def test_a_pool_counts_until_it_has_let_go(rig):
    first, second = rig.start(), rig.start()
    address = first.do("take", form="async", bytes=10 * BLOCK, stream="side")["id"]
    first.block(stream="side")
    first.do("give_back", form="async", id=address, stream="side")
    assert free_mib(second) == 360
    first.release()
    first.do("sync", stream="side")
    assert free_mib(second) == 1000


@pytest.mark.sim_only
def test_each_account_and_each_device_has_a_quota_of_its_own(rig):
    configure(rig, "DEFT_MEMORY_QUOTA=1000MiB\nDEFT_SHARE_BY=job")
    rig.env["SIMCUDA_DEVICES"] = "2"
    jobs = [rig.start(deft=False, devices=(0, 1), prefix=[DEFT, "run", "--"]) for _ in range(2)]
    assert [len(take_all(job, device=device)) for job in jobs for device in (0, 1)] == [FITTING] * 4


@pytest.mark.sim_only
def test_a_parked_process_still_counts(rig):
    sleeper = rig.start(park_after="100ms")
    take_all(sleeper)
    wait_for_state(sleeper, "parked")
    assert take_all(rig.start()) == []


@pytest.mark.parametrize(
    "lose",
    [os.unlink, lambda path: os.truncate(path, 0), lambda path: path.write_bytes(b"\xff" * (2 << 20))],
    ids=["deleted", "emptied", "overwritten"],
)
def test_an_idle_process_counts_again_after_the_file_is_lost(rig, lose):
    first = rig.start()
    first.do("take", bytes=600 * MIB)
    lose(rig.dir / "memory.ledger")
    wait_until(lambda: [account["used_bytes"] // MIB for account in quotas(rig)] == [600])
    assert free_mib(rig.start()) == 400


def test_a_quota_that_cannot_be_kept_refuses_memory_until_it_can(rig):
    rig.dir.mkdir()
    (rig.dir / "memory.ledger").write_text("other data")
    client = rig.start(devices=())
    assert client.result_of("open") == cuda.OUT_OF_MEMORY
    assert "DEFT_MEMORY_QUOTA cannot be kept" in client.stderr()
    assert "remove it" in client.stderr()
    (rig.dir / "memory.ledger").unlink()
    client.do("close", how="reset")
    client.open()


def test_an_unreadable_quota_keeps_cuda_from_starting(rig):
    configure(rig, "DEFT_MEMORY_QUOTA=plenty")
    client = rig.start(devices=())
    assert client.result_of("open") == cuda.INVALID_VALUE
    assert "DEFT_MEMORY_QUOTA is unreadable" in client.stderr()


@pytest.mark.sim_only
def test_an_accounts_requests_must_fit_its_quota(rig):
    assert "more than the DEFT_MEMORY_QUOTA" in refusal(rig, memory_request="2GiB", gpu_wait="forever")
    first = placed(rig, memory_request="600MiB")
    waiter = queued(rig, memory_request="600MiB")
    assert "would exceed its DEFT_MEMORY_QUOTA" in waiter.stderr()
    placed(rig, memory_request="400MiB")
    first.kill()
    assert devices_in(waiter.receive()) == [0]


def test_without_a_quota_or_a_reservation_nothing_is_recorded(rig):
    configure(rig, "")
    client = rig.start()
    for form in ("plain", "async"):
        take_all(client, form, most=1)
    assert [path.suffix for path in rig.dir.iterdir()] == [".table"]
