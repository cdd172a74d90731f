"""Placement as shells, frameworks, their workers and `deft run` meet it, and `deft gpus`."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, DEFT, LIBDEFT, TIMEOUT, Client, wait_until
from isolation import AS_NOBODY, container, need
from placing import DEVICE_UNAVAILABLE, applicant, devices_in, gpus, holders, placed, queued, uuid_of

pytestmark = pytest.mark.sim_only


@pytest.fixture(autouse=True)
def four_gpus(rig):
    runtime = shutil.copy(BUILD / "tests" / "bin" / "libcuda_imports.so", rig.root / "libcudart.so.13")
    rig.env |= {
        "SIMCUDA_DEVICES": "4",
        "FAKE_RUNTIME": str(runtime),
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }


def login(rig, **variables):
    """The environment in which an administrator has turned placement on for everyone."""
    return rig.env | {"LD_PRELOAD": str(LIBDEFT), "DEFT_GPU": "auto"} | variables


def python(program):
    return [sys.executable, "-c", f"from framework import *\n{program}"]


def output(command, environment):
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=TIMEOUT, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def background(rig, command, environment):
    rig.clients.append(Client(rig, command, environment))
    return rig.clients[-1]


def read_line(client):
    return client.process.stdout.readline().decode().strip()


def test_a_shell_reserves_nothing_and_sees_no_change(rig):
    assert output(["sh", "-c", "echo ${CUDA_VISIBLE_DEVICES-unset}; ls /"], login(rig)).startswith("unset")
    assert not rig.dir.exists()


@pytest.mark.parametrize(
    ("visible", "choice", "count"),
    [
        (None, "auto", 1),
        (None, "auto:3", 3),
        ("1,2,3", "auto", 1),
        ("0,2,3", "auto:2", 2),
        ("3", "auto", 1),
        (f"{uuid_of(3)},{uuid_of(1)}", "auto", 1),
        (None, "off", 4),
    ],
)
def test_a_framework_counts_right_without_reserving(rig, visible, choice, count):
    environment = login(rig, DEFT_GPU=choice) | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    program = "load_runtime(); print(device_count(), os.path.exists(os.environ['DEFT_DIR']))\n"
    program += "print(len(start_cuda()), device_count())"
    assert output(python(program), environment) == f"{count} False\n{count} {count}"


@pytest.mark.parametrize("visible", [{}, {"CUDA_VISIBLE_DEVICES": "1,2"}, {"CUDA_VISIBLE_DEVICES": "3,2"}])
def test_a_framework_finds_the_picked_device_through_nvml(rig, visible):
    for taken in "013":
        placed(rig, env={"CUDA_VISIBLE_DEVICES": taken})
    program = "load_runtime(); print(start_cuda(), device_through_nvml(0), device_count())"
    assert output(python(program), login(rig) | visible) == "[2] 2 1"


def test_a_list_that_the_program_sets_itself_is_obeyed(rig):
    program = (
        "load_runtime(); os.environ['CUDA_VISIBLE_DEVICES'] = '2,3'; print(device_count(), start_cuda())"
    )
    assert output(python(program), login(rig)) == "1 [2]"


def test_monitors_see_every_gpu(rig):
    assert output(python("print(device_count(), device_through_nvml(3))"), login(rig)) == "4 3"
    assert output([DEFT, "gpus"], login(rig)).count("Simulated GPU") == 4


@pytest.mark.parametrize(("method", "parent"), [("fork", ""), ("spawn", ""), ("spawn", "start_cuda()")])
def test_each_worker_gets_its_own(rig, method, parent):
    program = f"""
import multiprocessing
load_runtime(); device_count(); {parent}
context = multiprocessing.get_context("{method}")
results, all_started = context.Queue(), context.Barrier(3)
for _ in range(3):
    context.Process(target=work, args=(results, all_started)).start()
print(sorted(results.get(timeout=20) for _ in range(3)))
for worker in context.active_children():
    worker.join()
"""
    assert output(python(program), login(rig, DEFT_EXCLUSIVE="1")) == ("[1, 2, 3]" if parent else "[0, 1, 2]")


def test_ctrl_c_ends_the_wait_in_python_and_a_timer_does_not(rig):
    placed(rig, gpu="auto:4", exclusive=1)
    program = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
try:
    start_cuda()
except KeyboardInterrupt:
    print("interrupted", flush=True)
    time.sleep(30)
"""
    waiter = background(rig, python(program), login(rig, DEFT_GPU_WAIT="forever"))
    wait_until(lambda: any(row["waited_seconds"] > 0.3 for row in gpus(rig)["queue"]))
    waiter.process.send_signal(signal.SIGINT)
    assert read_line(waiter) == "interrupted"
    assert "was interrupted" in waiter.stderr()
    assert gpus(rig)["queue"] == []


@pytest.mark.parametrize("variables", [{"LD_PRELOAD": ""}, {}, {"DEFT_EXCLUSIVE": "1"}])
def test_cuda_starts_after_the_program_has_corrected_its_list(rig, variables):
    program = "print(init_result()); os.environ['CUDA_VISIBLE_DEVICES'] = '2'; print(start_cuda())"
    assert output(python(program), login(rig, CUDA_VISIBLE_DEVICES="9", **variables)) == "100\n[2]"


def test_a_refused_program_may_ask_for_another_device(rig):
    placed(rig, exclusive=1)
    program = "print(init_result()); del os.environ['CUDA_VISIBLE_DEVICES']; print(start_cuda())"
    assert output(python(program), login(rig, CUDA_VISIBLE_DEVICES="0")) == "46\n[1]"


def test_retries_while_the_driver_is_not_ready_hold_nothing_and_leak_nothing(rig):
    program = """
libc = ctypes.CDLL(None)
def footprint():
    environment = ctypes.c_void_p.in_dll(libc, "environ").value
    return environment, len(os.listdir("/proc/self/fd")), open("/proc/self/maps").read().count("ledger")
init_result()
before = footprint()
print({init_result() for _ in range(100)}, footprint() == before, libc.getenv(b"CUDA_VISIBLE_DEVICES"))
del os.environ["SIMCUDA_NOT_READY"]
print(start_cuda())
"""
    assert (
        output(python(program), login(rig, SIMCUDA_NOT_READY="1", DEFT_EXCLUSIVE="1")) == "{802} True 0\n[0]"
    )


def test_a_constructor_may_start_cuda_while_another_thread_waits_for_a_device(rig):
    holder = placed(rig, gpu="auto:4", exclusive=1)
    program = f"""
import sys, threading
waiter = threading.Thread(target=start_cuda)
waiter.start()
sys.stdin.readline()
ctypes.CDLL("{BUILD}/tests/bin/libcuda_at_load.so")
waiter.join()
print(start_cuda(), flush=True)
"""
    environment = login(rig, DEFT_GPU_WAIT="forever", SIMCUDA_REENTER_DLSYM="1")
    client = background(rig, python(program), environment)
    wait_until(lambda: "waiting" in client.stderr())
    client.send("load")
    wait_until(lambda: "constructor" in client.stderr())
    holder.kill()
    assert client.process.wait(TIMEOUT) == 0
    assert read_line(client) == "[0]"


def test_a_signal_handler_may_exit_during_the_wait_though_an_exit_handler_starts_cuda(rig):
    placed(rig, gpu="auto:4", exclusive=1)
    program = """
libc, cuda = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1")
libc.__cxa_atexit(cuda.cuInit, None, None)
libc.signal(15, libc.exit)
start_cuda()
"""
    client = background(rig, python(program), login(rig, DEFT_GPU_WAIT="forever"))
    wait_until(lambda: "waiting" in client.stderr())
    client.process.terminate()
    assert client.process.wait(TIMEOUT) == 15


@pytest.mark.parametrize(
    "exhaust",
    [
        "resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))",
        "libc, attributes = ctypes.CDLL(None), ctypes.create_string_buffer(128); "
        "libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(1 << 60)); "
        "libc.pthread_setattr_default_np(attributes)",
    ],
    ids=["descriptors", "threads"],
)
def test_a_process_that_is_out_of_resources_runs_unplaced(rig, exhaust):
    placed(rig, gpu="auto:4", memory_request="90%")
    program = f"import resource; init = ctypes.CDLL('libcuda.so.1').cuInit; {exhaust}; print(init(0))"
    client = background(rig, python(program), login(rig, DEFT_GPU_WAIT="forever", DEFT_MEMORY_REQUEST="50%"))
    assert client.process.wait(TIMEOUT) == 0
    assert read_line(client) == "0"
    assert "running without placement" in client.stderr()


def test_run_gives_the_command_and_its_children_one_reservation(rig):
    placed(rig)
    script = 'echo $$ $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER; "$@"; "$@"; read line'
    command = [DEFT, "run", "--gpu", "auto", "--exclusive=1", "--", "sh", "-c", script, "sh"]
    shell = background(rig, [*command, *python("print(start_cuda())")], rig.env)
    assert [read_line(shell) for _ in range(3)] == [f"{shell.process.pid} 1 PCI_BUS_ID", "[1]", "[1]"]
    assert [(row["name"], row["with_children"]) for row in holders(rig)[1:]] == [("sh", True)]


@pytest.mark.parametrize(
    ("change", "device", "told"),
    [
        ("CUDA_VISIBLE_DEVICES=3", 0, True),
        ("CUDA_VISIBLE_DEVICES=1", 0, False),
        ("--unset=CUDA_VISIBLE_DEVICES", 2, True),
        ("--unset=CUDA_VISIBLE_DEVICES", 0, False),
    ],
)
def test_a_command_that_leaves_its_reservation_is_told_so(rig, change, device, told):
    client = rig.start(deft=False, devices=(device,), prefix=[DEFT, "run", "--gpu=auto:2", "env", change])
    assert client.stderr().count("has left the reservation") == told
    assert (client.uuids[device] in client.stderr()) == told


def test_a_command_may_use_its_own_exclusive_instance(rig):
    rig.env |= {"SIMCUDA_DEVICES": "1", "SIMCUDA_MIG": "-x"}
    client = rig.start(deft=False, prefix=[DEFT, "run", "--gpu", "auto", "--exclusive=1", "--"])
    assert devices_in(client.do("init")) == [(0, 1)]
    assert "held exclusively by cuda_client" in rig.deft("run", "--gpu", "auto", "true", check=False).stderr


@pytest.mark.parametrize("how", ["close_fds=True", "close_fds=False, env={}"])
def test_the_reservation_lasts_until_the_last_child_has_gone(rig, how):
    program = f"""
import subprocess
child = subprocess.Popen(["/bin/sh", "-c", "echo; exec sleep 30"], stdout=subprocess.PIPE, {how})
child.stdout.readline()
print(child.pid)
"""
    parent = background(rig, [DEFT, "run", "--gpu", "auto", "--", *python(program)], rig.env)
    child = int(read_line(parent))
    assert parent.process.wait(TIMEOUT) == 0
    wait_until(lambda: len(holders(rig)) == 1 and "sleep" in Path(f"/proc/{child}/comm").read_text())
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: not holders(rig))


def test_an_inherited_choice_is_no_restriction_but_the_list_before_it_is(rig):
    rig.env["CUDA_VISIBLE_DEVICES"] = "2,3"
    outer = ["run", "--gpu", "auto", "--exclusive=1", "--"]
    show = ["printenv", "CUDA_VISIBLE_DEVICES"]
    assert rig.deft(*outer, DEFT, "run", "--", *show).stdout == "2\n"
    assert rig.deft(*outer, DEFT, *outer, *show).stdout == "3\n"
    assert rig.deft(*outer, DEFT, *outer, DEFT, *outer, *show, check=False).returncode == 1

    stale = dict(line.split("=", 1) for line in rig.deft(*outer, "env", "-0").stdout.split("\0")[:-1])
    placed(rig)
    assert (
        output(python("print(start_cuda())"), stale | {"DEFT_EXCLUSIVE": "0"}) == "[2]"
    )  # As in a batch job.


def test_a_child_that_asks_for_more_than_it_inherits_picks_again(rig):
    outer = ["run", "--gpu", "auto", "--"]
    assert rig.deft(*outer, DEFT, "run", "--exclusive", "printenv", "CUDA_VISIBLE_DEVICES").stdout == "1\n"
    assert rig.deft(*outer, "env", "DEFT_GPU=auto:2", *python("print(start_cuda())")).stdout == "[1, 2]\n"


def test_an_exclusive_waiter_lets_the_shared_device_drain(rig):
    rig.env["SIMCUDA_DEVICES"] = "2"
    placed(rig, exclusive=1)
    sharer, waiter = placed(rig), queued(rig, exclusive=1)
    assert applicant(rig).result_of("init") == DEVICE_UNAVAILABLE
    sharer.kill()
    assert devices_in(waiter.receive()) == [1]


def test_run_waits_and_then_starts_the_command_with_its_signals_as_they_were(rig):
    holder = placed(rig, gpu="auto:4", exclusive=1)
    command = [
        DEFT,
        "run",
        "--gpu",
        "auto",
        "--gpu-wait",
        "1min",
        "--",
        "grep",
        "SigBlk",
        "/proc/self/status",
    ]
    ended, waiter = [background(rig, command, rig.env) for _ in range(2)]
    wait_until(lambda: all("waiting up to 60 s for 1 device" in one.stderr() for one in (ended, waiter)))
    ended.process.terminate()
    assert ended.process.wait(TIMEOUT) == -signal.SIGTERM
    holder.kill()
    assert read_line(waiter) == output(command[-3:], rig.env)


def test_run_without_nvml_fails_only_if_asked_for_a_device(rig):
    rig.env["SIMNVML_QUIRKS"] = "no_driver"
    assert rig.deft("run", "--gpu", "auto", "true", check=False).returncode == 1
    assert "NVML does not start" in rig.deft("gpus", check=False).stderr
    rig.env["DEFT_GPU"] = "auto"
    assert "running without placement" in rig.deft("run", "true").stderr


def test_another_user_shares_the_ledger_and_has_a_ceiling_of_their_own(rig):
    placed(rig, exclusive=1, prefix=["sh", "-c", 'umask 077; exec "$@"', "sh"])
    for file in (DEFT, LIBDEFT, BUILD / "sim" / "libnvidia-ml.so.1"):
        shutil.copy(file, rig.root)  # The build folder may be out of that user's reach.
    (rig.root / "deft.conf").write_text("DEFT_MAX_EXCLUSIVE=1\n")
    rig.env |= {"LD_LIBRARY_PATH": str(rig.root), "DEFT_CONFIG": str(rig.root / "deft.conf")}
    command = [*need(AS_NOBODY), rig.root / "deft", "run", "--gpu", "auto", "--exclusive", "--"]
    devices = json.loads(output([*command, rig.root / "deft", "gpus", "--json"], rig.env))["devices"]
    assert [device["state"] for device in devices] == ["exclusive", "exclusive", "free", "free"]


def test_containers_with_the_same_pid_get_different_devices(rig):
    clients = [placed(rig, exclusive=1, prefix=container()) for _ in range(2)]
    assert [client.devices for client in clients] == [[0], [1]]
    assert [holder["pid"] for holder in holders(rig)] == [client.pid for client in clients]


def test_gpus_shows_devices_holders_idleness_and_the_queue(rig):
    rig.env |= {"SIMCUDA_DEVICES": "2", "SIMCUDA_MIG": ",-x"}
    assert [device["state"] for device in gpus(rig)["devices"]] == ["free", "free"]
    assert not rig.dir.exists()
    name = "a\x1b[2J\nb"
    holder = placed(rig, exclusive=1, memory_request="2GiB", name=name)
    assert holders(rig)[0]["idle_seconds"] is None
    holder.open()
    rig.start(deft=False, devices=(1,))
    waiter = queued(rig, exclusive=1)
    wait_until(lambda: holders(rig)[0]["idle_seconds"] > 0.1)
    holder.block()

    report = gpus(rig)
    whole, instance = report["devices"]
    assert report["schema_version"] == 1
    assert (whole["uuid"], whole["state"], whole["memory_total_bytes"]) == (uuid_of(0), "exclusive", 40 << 30)
    expected = {"pid": holder.pid, "name": name, "reserved_bytes": 2 << 30, "idle_seconds": 0}
    assert whole["holders"][0].items() >= expected.items()
    expected = {
        "uuid": uuid_of(1, 1),
        "mig_index": 1,
        "utilization_percent": None,
        "processes_without_deft": 1,
    }
    assert instance.items() >= expected.items()
    text = rig.deft("gpus").stdout
    assert all(
        part in text for part in ("MIG 1:1", "unknown", "active", "1 exclusive device", r"a\x1b[2J\x0ab")
    )
    assert "\x1b" not in text + waiter.stderr()


def test_gpus_shows_the_unknown_as_unknown(rig):
    rig.env["SIMNVML_QUIRKS"] = "no_memory no_processes"
    device = gpus(rig)["devices"][0]
    assert (device["state"], device["memory_free_bytes"], device["processes_without_deft"]) == (
        "unknown",
        None,
        None,
    )
