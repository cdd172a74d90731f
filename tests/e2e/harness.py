"""Starts scriptable CUDA clients and other programs, with or without Deft, and reads `deft status`.

    def test_urgent_work_holds_the_background(rig):
        urgent = rig.start(priority="high")
        background = rig.start(priority="low", min_share="0")
        urgent.block()  # Active until released.
        background.do("launch", count=10, thread="worker", wait=False)
        wait_until(lambda: background.status()["state"] == "held")
        urgent.release()
        wait_until(lambda: background.completed() == 10)

tests/apps/README.md lists the commands that `do` takes. Any other program takes the same settings: `rig.run`
waits for its end, and `rig.start_program` leaves it running.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

BUILD = Path(os.environ.get("TEST_BUILD_DIR", Path(__file__).parents[2] / "build")).resolve()
DEFT = BUILD / "deft"
LIBDEFT = BUILD / "libdeft.so"
CLIENT = BUILD / "tests" / "bin" / "cuda_client"
TIMEOUT = 30.0


def wait_until(condition, timeout=TIMEOUT):
    """Returns the first true value of condition(), or fails the test."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(0.005)
    return value


def stays(condition, seconds=0.1):
    """Whether condition() is true now and for the given time."""
    deadline = time.monotonic() + seconds
    while condition():
        if time.monotonic() >= deadline:
            return True
        time.sleep(0.01)
    return False


def checksum_of(tokens, checksum=0):
    """The checksum after spin kernels have run in this order. A client numbers its launches from 1."""
    for token in tokens:
        checksum = (checksum * 31 + token) % 2**64
    return checksum


class CudaError(Exception):
    def __init__(self, code, call):
        super().__init__(f"{call} returned {code}")
        self.code, self.call = code, call


class Process:
    """A running program. do(), send() and receive() are for one that answers each line of JSON with one."""

    def __init__(self, rig, command, environment):
        self._rig = rig
        descriptor, self._stderr = tempfile.mkstemp(prefix="stderr", dir=rig.root)
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=descriptor,
            start_new_session=True,
        )
        os.close(descriptor)
        self._unread = b""

    @property
    def pid(self):
        return self.process.pid

    def do(self, command, **arguments):
        """Runs a command and returns its answer. Raises CudaError if a driver call failed."""
        self.send(command, **arguments)
        return self.receive(command, **arguments)

    def send(self, command, **arguments):
        """The first half of do(), so that many clients can run a command at once."""
        self.process.stdin.write(json.dumps({"command": command, **arguments}).encode() + b"\n")
        self.process.stdin.flush()

    def receive(self, command="its command", timeout=TIMEOUT, **arguments):
        answer = json.loads(self.read_line(f"answer to {command} {arguments}", timeout))
        assert "error" not in answer, answer["error"]
        if "cuda_error" in answer:
            raise CudaError(answer["cuda_error"], answer["call"])
        return answer

    def read_line(self, what="output", timeout=TIMEOUT):
        while b"\n" not in self._unread:
            assert self._read(what, timeout), f"the client died before its {what}: {self.stderr()}"
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode()

    def _read(self, what, timeout):
        """False at the end of the output."""
        assert select.select([self.process.stdout], [], [], timeout)[0], f"no {what} in {timeout} s"
        data = self.process.stdout.read1()
        self._unread += data
        return bool(data)

    def status(self):
        """This process's row in `deft status`, or None."""
        return self._row(None)

    def _row(self, gpu_uuid):
        pid = self.pid
        return next((row for row in self._rig.processes(gpu_uuid) if row["pid"] == pid), None)

    def stderr(self):
        return Path(self._stderr).read_text(errors="replace")

    def signal(self, number):
        os.kill(self.pid, number)

    def exit(self):
        """Ends its input, and gives the exit code. A client's main() then returns, whatever is in flight."""
        self.process.stdin.close()
        return self.process.wait(TIMEOUT)

    def finish(self, timeout=TIMEOUT):
        """Ends its input, and gives the rest of its output. It must succeed."""
        self.process.stdin.close()
        while self._read("end of output", timeout):
            pass
        assert self.exit() == 0, self.stderr()
        return self._unread.decode()

    def kill(self):
        """Kills the process together with its children."""
        if self.process.stdout.closed:  # Already done, and the PID may be someone else's by now.
            return
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait(TIMEOUT)
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.close()
        self.process.stdout.close()


class Client(Process):
    """One cuda_client process. `process` is its Popen, or that of the command prefix."""

    def __init__(self, rig, command, environment):
        super().__init__(rig, command, environment)
        self.uuids = {}
        self.driver_version = None

    @property
    def pid(self):
        """The client's PID as the test sees it, also when a prefix such as `unshare --fork` started it."""
        pid = self.process.pid
        while Path(f"/proc/{pid}/comm").read_text().strip() != CLIENT.name:
            pid = int(Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[0])
        return pid

    def result_of(self, command, **arguments):
        """Runs a command and returns its CUresult."""
        try:
            self.do(command, **arguments)
        except CudaError as error:
            return error.code
        return 0

    def open(self, device=0, context="primary"):
        """Makes a context and loads the kernels. It submits no work."""
        answer = self.do("open", device=device, context=context)
        self.uuids[device] = f"GPU-{uuid.UUID(bytes=bytes(answer['uuid']))}"
        self.driver_version = answer["version"]

    def block(self, **arguments):
        """Launches a kernel that runs until release()."""
        self.do("block", **arguments)

    def release(self, **arguments):
        """Ends block() with a plain store, and no CUDA call."""
        self.do("release", **arguments)

    def completed(self, device=0):
        """How many spin kernels have finished. No CUDA call."""
        return self.do("progress", device=device)["completed"]

    def checksum(self, device=0):
        return self.do("progress", device=device)["checksum"]

    def status(self, device=0):
        """This process's row in `deft status` for one of its devices, or None."""
        return self._row(self.uuids[device])


class Rig:
    """A private table, profiles and, unless `gpu` is set, simulated GPUs. `env` goes to every process."""

    def __init__(self, gpu):
        self.gpu = gpu
        self.root = Path(tempfile.mkdtemp(prefix="deft-test-", dir="/dev/shm"))
        self.root.chmod(0o755)
        self.dir = self.root / "table"
        self.profile_dir = self.root / "profiles"
        self.clients = []
        inherited = os.environ.items()
        self.env = {
            k: v
            for k, v in inherited
            if not k.startswith(("DEFT_", "SIMCUDA_", "LD_PRELOAD", "COLUMNS", "LINES"))
        }
        self.env |= {"DEFT_DIR": str(self.dir), "DEFT_PROFILE_DIR": str(self.profile_dir)}
        if not gpu:
            self.env = {k: v for k, v in self.env.items() if not k.startswith(("CUDA_VISIBLE", "SIMNVML_"))}
            self.env |= {"LD_LIBRARY_PATH": str(BUILD / "sim"), "SIMCUDA_DIR": str(self.root / "sim")}
            self.env["PATH"] = f"{BUILD / 'sim'}:{os.environ['PATH']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start(self, *, devices=(0,), **arguments):
        """Starts a client as spawn() does, and opens `devices` in it."""
        client = self.spawn(**arguments)
        client.do("pid")
        for device in devices:
            client.open(device)
        return client

    def spawn(self, *, deft=True, route="proc", per_thread=False, env=None, prefix=(), **options):
        """Starts a client, and does not wait for it.

        deft: whether to preload the library. Other keywords are its options: min_share sets DEFT_MIN_SHARE.
        route: import, dlsym, proc (cuGetProcAddress as cudart uses it), proc_v1 (its four-argument form),
            or proc:12080 to ask for one version throughout.
        prefix: a command that runs the client, such as ["unshare", "--pid", "--fork"].
        """
        kind, _, version = route.partition(":")
        command = [*prefix, CLIENT, "--route", kind, "--cuda-version", version or "0"]
        command += ["--per-thread"] if per_thread else []
        client = Client(self, command, self.environment(deft=deft, env=env, **options))
        self.clients.append(client)
        return client

    def environment(self, *, deft=True, env=None, **options):
        variables = {f"DEFT_{name.upper()}": str(value) for name, value in options.items()}
        if deft:
            assert LIBDEFT.exists(), f"{LIBDEFT} is not built"
            variables["LD_PRELOAD"] = str(LIBDEFT)
        return self.env | variables | (env or {})

    def start_program(self, command, **settings):
        """Starts any program with the settings of spawn(), and does not wait for it."""
        process = Process(self, command, self.environment(**settings))
        self.clients.append(process)
        return process

    def run(self, command, *, check=True, input="", cwd=None, timeout=TIMEOUT, **settings):
        """Runs any program to its end, with the settings of spawn(), and returns its CompletedProcess."""
        env = self.environment(**settings)
        done = subprocess.run(
            command, env=env, input=input, cwd=cwd, capture_output=True, text=True, timeout=timeout
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def python(self, source, *arguments, **settings):
        """Runs a program to its end, with the settings of spawn(), and returns its output."""
        command = [sys.executable, "-c", source, *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment(**settings), text=True, timeout=TIMEOUT)

    def deft(self, *arguments, check=True):
        """Runs the `deft` command on this rig's table."""
        return self.run([DEFT, *map(str, arguments)], check=check, deft=False)

    def status(self):
        return json.loads(self.deft("status", "--json").stdout)

    def processes(self, gpu_uuid=None):
        """The process rows of one GPU, or of all."""
        gpus = [gpu for gpu in self.status()["gpus"] if gpu_uuid in (None, gpu["uuid"])]
        return [row for gpu in gpus for row in gpu["processes"]]

    def forget(self, client):
        """Kills a client and drops its traces, which would slow the simulated NVML in a long run."""
        client.kill()
        self.clients.remove(client)
        for trace in self.root.glob(f"sim/users*/{client.process.pid}"):
            trace.unlink()

    def close(self):
        for client in self.clients:
            client.kill()
        outputs = [client.stderr() for client in self.clients]
        shutil.rmtree(self.root)
        for index, output in enumerate(outputs):
            if output:
                print(f"stderr of client {index}:\n{output}")
        assert not any("simcuda: fatal" in output for output in outputs), "a process misused the driver"
