"""The usage record that processes keep, and `deft usage`."""

import csv
import getpass
import io
import json
import os
import resource
import stat
import time

import pytest
from harness import stays, wait_until
from held_work import is_held, submit
from isolation import need

DAY = 86_400
UID = os.geteuid()


def report(rig, *flags):
    return json.loads(rig.deft("usage", "--json", *flags).stdout)


def rows_by(rig, key, *flags):
    return {row[key]: row for row in report(rig, "--by", key, *flags)["rows"]}


def gpu_seconds(rig):
    return report(rig)["total"]["gpu_seconds"]


def line(name="job", *, start=60, end=0, uid=UID, seconds=1, version=1):
    """An entry from `start` to `end` seconds ago, written as docs/usage.md says."""
    times = [round(1000 * (time.time() - ago)) for ago in (start, end)]
    names = ["someone", "lab", "", name, "GPU-0"]
    fields = "\t".join(map(str, [version, *times, uid, *names, seconds * 10**6, 1024 * 3_600_000, 0, 0, 2]))
    checksum = 0xCBF29CE484222325
    for byte in fields.encode():
        checksum = (checksum ^ byte) * 0x100000001B3 % 2**64
    return f"{fields}\t{checksum >> 32:08x}\n"


@pytest.fixture
def record(rig):
    (rig.dir / "usage").mkdir(parents=True)
    return rig.dir / "usage"


def ends_with_a_sync(client):
    client.do("launch", us=300_000, sync_every=1)


def ends_its_context(client):
    ends_with_a_sync(client)
    client.do("close")


def never_waits(client):
    client.do("launch", us=300_000)
    wait_until(client.completed)


def never_waits_for_many(client):
    client.do("launch", us=10_000, count=30)
    wait_until(lambda: client.completed() == 30 and client.status()["state"] == "idle")


def grows(client):
    client.do("launch", us=1000, sync_every=1)
    client.do("launch", us=299_000, sync_every=1)


@pytest.mark.parametrize(
    "job", [ends_with_a_sync, ends_its_context, never_waits, never_waits_for_many, grows]
)
def test_a_short_job_is_booked_in_full(rig, job):
    client = rig.start()
    started = time.monotonic()
    job(client)
    took = time.monotonic() - started  # A loaded host slows the simulated GPU.
    assert (client.exit(), client.stderr()) == (0, "")
    assert 0.23 < gpu_seconds(rig) < 1.2 * took


@pytest.mark.parametrize("end", ["kill", "exit"])
def test_a_kernel_that_never_finishes_is_booked_as_it_runs(rig, end):
    if rig.gpu and end == "exit":
        pytest.skip("the driver's exit may wait for the kernel")
    client = rig.start()
    started = time.monotonic()
    client.block()
    wait_until(lambda: gpu_seconds(rig) > 0.2)
    getattr(client, end)()
    assert 0.2 < gpu_seconds(rig) < time.monotonic() - started


def test_a_pause_is_not_booked_and_a_process_without_work_writes_nothing(rig):
    bystander = rig.start(devices=())
    bystander.do("init")
    assert (bystander.exit(), list(rig.root.rglob("*.usage"))) == (0, [])
    client = rig.start()
    for _ in range(5):
        client.do("launch", us=1000)
        time.sleep(0.06)
    client.exit()
    assert 0.004 < gpu_seconds(rig) < 0.05


def test_memory_time_held_and_misses_go_to_their_processes(rig):
    started = time.monotonic()
    urgent = rig.start(name="urgent", priority="high", slo="1ms")
    held = rig.start(name="held", priority="low", min_share="0")
    held.do("take", bytes=1 << 30, form="plain")
    urgent.do("time_requests", kernels=[3000], pauses_us=[20_000] * 10)
    urgent.block()
    submit(held, 1, us=100)
    assert is_held(held, 0) and stays(lambda: not held.completed(), 0.3)
    urgent.release()
    wait_until(held.completed)
    status = held.status()
    assert (urgent.exit(), held.exit()) == (0, 0)
    rows = rows_by(rig, "name")
    assert rows["held"]["held_seconds"] == pytest.approx(status["held_seconds"], rel=0.1)
    assert 0.3 < rows["held"]["memory_gib_hours"] * 3600 < 1.1 * (time.monotonic() - started)
    assert rows["held"]["gpu_seconds"] < 0.05
    assert (rows["held"]["deadline_misses"], rows["urgent"]["held_seconds"]) == (0, 0)
    assert 8 <= rows["urgent"]["deadline_misses"] <= 11
    assert list(rows_by(rig, "gpu")) == [held.uuids[0]]
    assert list(rows_by(rig, "user")) == [getpass.getuser()]


@pytest.mark.sim_only
def test_users_and_namespaces_are_kept_apart(rig):
    rig.start().do("launch", sync_every=1)
    (rig.root / "sim").chmod(0o777)
    pods = [(4101, "red"), (4101, "blue"), (4102, "blue")]
    for uid, namespace in pods:
        prefix = need(["setpriv", f"--reuid={uid}", "--regid=4100", "--clear-groups"])
        env = {"POD_NAMESPACE": namespace, "KUBERNETES_SERVICE_HOST": "unused", "SIMCUDA_DIR": ""}
        client = rig.start(prefix=[*prefix, "sh", "-c", 'umask 077; exec "$@"', "sh"], env=env)
        client.do("launch", us=1000, sync_every=1)
        assert (client.exit(), client.stderr()) == (0, "")
    rig.clients[0].exit()
    assert {(row["uid"], row["namespace"]) for row in report(rig)["rows"]} == {(UID, None), *pods}
    assert rows_by(rig, "namespace").keys() == {None, "red", "blue"}
    assert "4100" in rows_by(rig, "group")
    assert stat.S_IMODE((rig.dir / "usage").stat().st_mode) == 0o1777
    assert {stat.S_IMODE(file.stat().st_mode) for file in (rig.dir / "usage").iterdir()} == {0o644}


def test_what_cannot_be_written_is_kept_until_it_can(rig):
    client = rig.start(usage_dir=rig.root / "later" / "record")
    client.do("launch", us=100_000, sync_every=1)
    assert "cannot add to the usage record" in wait_until(client.stderr)
    (rig.root / "later").mkdir()
    assert (client.exit(), len(client.stderr().splitlines())) == (0, 1)
    total = report(rig, "--usage-dir", rig.root / "later" / "record")["total"]
    assert 0.08 < total["gpu_seconds"] < 0.19


def test_a_full_file_does_not_harm_the_process_or_the_lines_before(rig, record):
    before = line() * 20
    (record / f"{UID}.0.v1.usage").write_text(before)
    client = rig.start(env={"SIMCUDA_DIR": ""})
    resource.prlimit(client.pid, resource.RLIMIT_FSIZE, (len(before) + 10,) * 2)
    client.do("launch", us=1000, sync_every=1)
    assert client.exit() == 0
    assert "File too large" in client.stderr()
    assert (record / f"{UID}.0.v1.usage").read_text() == before


def test_off_keeps_no_record(rig):
    client = rig.start(usage_dir="off")
    client.do("launch", us=1000, sync_every=1)
    assert (client.exit(), list(rig.root.rglob("*.usage"))) == (0, [])
    assert "No usage is recorded" in rig.deft("usage").stdout
    assert "is off" in rig.deft("usage", "--usage-dir", "off", check=False).stderr


def test_hostile_files_harm_neither_a_process_nor_the_report(rig, record):
    private = rig.root / "private"
    private.write_text("mine\n")
    names = (record / f"{UID}.{number}.v1.usage" for number in range(9))
    next(names).symlink_to(private)
    os.link(private, next(names))
    os.mkfifo(next(names))
    with next(names).open("w") as huge:
        huge.truncate(1 << 40)
    next(names).write_bytes(line("sound").encode() + b"\x1b[2J\xff\n" + line(version=2).encode() + b"1\t2")
    (record / "0.0.v2.usage").write_text(line(version=2))
    client = rig.start(name="new")
    client.do("launch", us=1000, sync_every=1)
    assert (client.exit(), client.stderr(), private.read_text()) == (0, "", "mine\n")
    assert rows_by(rig, "name").keys() == {"sound", "new"}
    problems = report(rig)["problems"]
    assert len(problems) == 6 and "left out 3 damaged lines" in "".join(problems)
    assert all(problem in rig.deft("usage").stderr for problem in problems)


@pytest.mark.skipif(UID != 0, reason="needs root")
def test_a_user_cannot_book_time_to_another(rig, record):
    (record / "4101.0.v1.usage").write_text(line(uid=4101))
    os.chown(record / "4101.0.v1.usage", 4102, 4102)
    assert [(row["uid"], row["user"]) for row in report(rig)["rows"]] == [(4102, "4102")]


def test_since_counts_the_part_of_each_entry_that_follows_it(rig, record):
    entries = [
        line("old", start=30 * DAY, end=29 * DAY),
        line("across", start=8 * DAY, end=6 * DAY, seconds=10),
    ]
    (record / "a.v1.usage").write_text("".join(entries) + line("new", seconds=7200))
    for since in ("7d", "1 Week", " 168h ", "7 days ago"):
        rows = rows_by(rig, "name", "--since", since)
        assert list(rows) == ["new", "across"]
        assert rows["across"]["gpu_seconds"] == pytest.approx(5, rel=0.001)
    date = time.strftime("%Y-%m-%d", time.localtime(time.time() - 20 * DAY))
    assert report(rig, "--since", date)["total"]["gpu_seconds"] == 7210
    assert report(rig)["total"] == {
        "gpu_seconds": 7211,
        "memory_gib_hours": 3,
        "memory_unknown_seconds": 0,
        "held_seconds": 0,
        "deadline_misses": 6,
    }
    table = [row.split() for row in rig.deft("usage", "--by", "Names, gpu").stdout.splitlines()]
    assert table[1:3] == [
        ["NAME", "GPU", "GPU-TIME", "SHARE", "GIB-HOURS", "HELD", "MISSES"],
        ["new", "GPU-0", "2h00m", "99.8%", "1.00", "0ms", "2"],
    ]


@pytest.mark.parametrize(
    "flags", [("--by", "pid"), ("--by", ""), ("--since", "7"), ("--since", "2026-02-30"), ("--json", "--csv")]
)
def test_a_wrong_flag_is_named(rig, flags):
    done = rig.deft("usage", *flags, check=False)
    assert (done.returncode, done.stdout) == (2, "")
    assert flags[0] in done.stderr


def test_names_stay_text_in_a_spreadsheet(rig, record):
    plain = ["train.py", 'say "hi", twice', "marathon", "café"]
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "007", "1e5", "3-4", "TRUE", "Mar-1", "sept2"]
    (record / "a.v1.usage").write_text("".join(map(line, [*plain, *risky, "a;=1", "\x1b[2J"])))
    text = rig.deft("usage", "--by", "name", "--csv").stdout
    assert text.startswith("\ufeffname,gpu_seconds,")
    rows = list(csv.DictReader(io.StringIO(text[1:])))
    assert {row["name"] for row in rows} == {*plain, *(f"'{name}" for name in risky), "a;'=1", r"'\x1b[2J"}
    assert {row["gpu_seconds"] for row in rows} == {"1.000"}
    assert rig.deft("usage", "--csv").stdout.startswith("user,namespace,")
    assert {*plain, *risky} < rows_by(rig, "name").keys()


def test_it_says_when_the_record_will_not_survive_a_reboot(rig):
    assert "will not survive a reboot; run `deft setup`" in rig.deft("usage").stderr
    assert not report(rig)["survives_reboot"]
    with open("/proc/mounts") as mounts:
        if any(mount.split()[1:3] == ["/", "tmpfs"] for mount in mounts):
            pytest.skip("this machine has no disk")
    done = rig.deft("usage", "--json", "--usage-dir", "/no such folder")
    assert (done.stderr, json.loads(done.stdout)["survives_reboot"]) == ("", True)
