"""Processes start, fork, exec and exit, and are killed, stopped and continued at random moments.

The seed fixes what each process does and the faults' draws. Timing still differs between runs.
"""

import argparse
import collections
import contextlib
import os
import random
import signal
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

from checked_work import CheckedWork
from harness import DEFT, TIMEOUT, CudaError, Rig, wait_until
from placing import DEVICE_UNAVAILABLE, gpus
from stage import Stage

FAULTS_IN_A_ROUND = 100
# The offsets of `slots_used` and `entries_used`, which count the places that ever had an owner.
HIGH_WATER_MARKS = {"*.table": 16, "*.ledger": 32}


class Process:
    """A client that faults may hit. Only the main thread reaps it, so its PID stays its own until then."""

    expected_messages = (
        "waiting up to",
        "cannot get",
        "cannot be met",
        "cannot always meet",
        "missed the deadline",
    )

    def __init__(self, client, description):
        self.client = client
        self.description = description
        self.phase = "working"
        self.killed = False
        self.stopped_until = None
        self.done = None  # The future of the thread that drives it.

    def ending(self):
        return os.waitid(os.P_PID, self.client.process.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)

    def signal(self, number):
        os.kill(self.client.process.pid, number)

    def resume(self):
        self.stopped_until = None
        self.signal(signal.SIGCONT)

    def check(self):
        """Fails if its thread found a fault, or if it printed something unexpected."""
        error, messages = self.done.exception(), self.client.stderr()
        assert error is None, f"{self.description}, while {self.phase}: {error!r}\n{messages}"
        for line in messages.splitlines():
            assert any(part in line for part in self.expected_messages), f"{self.description}:\n{messages}"


class Visitor(Process):
    """It joins, works for a moment, and ends."""

    def __init__(self, rig, seed):
        self.rig = rig
        self.rng = rng = random.Random(seed)
        options = {
            "priority": rng.choice([0, 25, 25, 25, 50, 75, 100]),
            "mode": rng.choice(["gate", "gate", "sync"]),
            "min_share": rng.choice(["0", "1%", "20%"]),
            "slo": rng.choice(["none", "none", "none", "20ms"]),
            "name": rng.choice(["", "", "saves-a-profile"]),
            "route": rng.choice(["proc", "dlsym", "import"]),
        }
        self.placement = rng.choice([None, None, "preload", "run"])
        if self.placement:
            options |= {"gpu": "auto", "gpu_wait": "200ms", "memory_request": "64MiB"}
            options["exclusive"] = not rig.gpu and rng.random() < 0.5  # Others may be using a real one.
        if self.placement == "run":
            options |= {"deft": False, "prefix": [DEFT, "run", "--"]}
        super().__init__(rig.spawn(**options), f"visitor {seed} with {options}")
        self.phase = "joining" if self.placement == "run" else "starting"
        self.born = time.monotonic()

    def live(self):
        """Gives the word for how it ended."""
        try:
            self._run()
            outcome, code = "finished", 0
        except (AssertionError, BrokenPipeError, CudaError) as error:
            if isinstance(error, CudaError) and error.code == DEVICE_UNAVAILABLE and self._was_refused():
                outcome, code = "refused", 0
            elif not isinstance(error, BrokenPipeError) and "the client died" not in str(error):
                raise
            else:
                outcome, code = "refused", 1 if self._was_refused() else None
        self.phase = "exiting"
        with contextlib.suppress(BrokenPipeError):
            self.client.process.stdin.close()
        ending = wait_until(self.ending)
        if self.killed and (ending.si_code, ending.si_status) == (os.CLD_KILLED, signal.SIGKILL):
            return "killed"
        assert (ending.si_code, ending.si_status) == (os.CLD_EXITED, code), f"it crashed: {ending}"
        return outcome

    def _was_refused(self):
        return self.placement and self.phase == "joining" and "cannot get" in self.client.stderr()

    def _run(self):
        rng, client = self.rng, self.client
        for life in range(rng.choice([1, 1, 1, 2])):
            if life > 0:
                client.do("exec")
            client.do("pid")
            self.phase = "joining"
            client.open()
            self.phase = "holding a reservation" if self.placement else "working"
            work = CheckedWork(client, rng)
            for _ in range(rng.randint(1, 6)):
                work.step()
            client.do("launch", count=rng.choice([0, 5]), us=500)  # In flight during what follows.
            # A child keeps the reservation of `deft run`, and on the real driver its parent's slot.
            may_linger = not self.rig.gpu and self.placement != "run"
            # With or without Deft, the real driver may crash a child that runs its exit handlers.
            brief = "exec" if self.rig.gpu else "exit"
            if child := rng.choice([None, brief, "exec", "linger" if may_linger else None]):
                assert client.do("fork", child=child)["exit_code"] == 0, "its child failed"


class Chaos:
    def __init__(self, rig, seed):
        self.rig = rig
        self.seed = seed
        self.rng = random.Random(seed)
        # A real context takes half a second to make.
        self.crowd, self.mean_pause = (4, 0.15) if rig.gpu else (8, 0.005)
        self.faults = collections.Counter()
        self.outcomes = collections.Counter()
        self.continued = self.checks = self.longest_life = 0
        self.visitors, self.ended = [], []
        self.calm = threading.Event()
        self.pool = ThreadPoolExecutor(self.crowd + 3)
        rig.env["SIMCUDA_DEVICES"] = "3"
        # The real driver locks its cache of compiled kernels, and a stopped process would keep that lock.
        rig.env["CUDA_CACHE_DISABLE"] = "1"

        # These three are stopped too, but never killed: priorities must hold among the same processes.
        self.stage = Stage(rig, rig.start(priority="high"), "gate")
        clients = [self.stage.urgent, self.stage.start(), self.stage.start(mode="sync")]
        self.residents = {
            Process(client, f"resident {index}"): CheckedWork(
                client, random.Random(f"{seed}/resident {index}")
            )
            for index, client in enumerate(clients)
        }

    def run(self, faults):
        try:
            while self.faults.total() < faults:
                self.calm.clear()
                for resident, work in self.residents.items():
                    resident.done = self.pool.submit(self._keep_working, work)
                self._storm(min(faults, self.faults.total() + FAULTS_IN_A_ROUND))
                self._let_survivors_finish()
                self._check_for_leaks()
                self._check_priorities()
                self.checks += 1
        finally:
            self.calm.set()
            self.pool.shutdown(wait=False)  # Closing the rig ends its threads.

    def _keep_working(self, work):
        while not self.calm.wait(self.mean_pause * 2):
            work.step()
        work.step()

    def _everyone(self):
        return [*self.visitors, *self.residents]

    def _storm(self, until):
        while self.faults.total() < until:
            self._collect()
            while len(self.visitors) < self.crowd:
                visitor = Visitor(self.rig, f"{self.seed}/{self.outcomes.total() + len(self.visitors)}")
                visitor.done = self.pool.submit(visitor.live)
                self.visitors.append(visitor)
            time.sleep(self.rng.expovariate(1 / self.mean_pause))
            for process in self._everyone():
                if process.stopped_until is not None and process.stopped_until < time.monotonic():
                    process.resume()
                    self.continued += 1
            self._strike()
        for device in gpus(self.rig)["devices"] if not self.rig.gpu else []:
            assert not any(row["exclusive"] for row in device["holders"]) or len(device["holders"]) == 1, (
                device
            )

    def _strike(self):
        victim = self.rng.choice([*self.visitors * 3, *self.residents])
        kills = self.rng.random() < 0.3 and victim not in self.residents
        pause = self.rng.choice([0.001, 0.01, 0.03, 0.15])  # The last outlasts a heartbeat's 0.1 s.
        if victim.killed or victim.ending() or (victim.stopped_until is not None and not kills):
            return
        self.faults["SIGKILL" if kills else "SIGSTOP", victim.phase] += 1
        victim.killed = kills
        victim.stopped_until = None if kills else time.monotonic() + pause
        victim.signal(signal.SIGKILL if kills else signal.SIGSTOP)

    def _collect(self):
        for visitor in [visitor for visitor in self.visitors if visitor.done.done()]:
            visitor.check()
            self.outcomes[visitor.done.result()] += 1
            self.longest_life = max(self.longest_life, time.monotonic() - visitor.born)
            self.visitors.remove(visitor)
            self.ended.append(visitor.client)

    def _let_survivors_finish(self):
        """First beside those that are stopped, which must hold nobody up; then those too."""
        self.calm.set()
        for _ in range(2):
            running = [process for process in self._everyone() if process.stopped_until is None]
            wait([process.done for process in running], 2 * TIMEOUT)
            for process in running:
                assert process.done.done(), f"{process.description} hangs while {process.phase}"
                process.check()
            for process in set(self._everyone()) - set(running):
                process.resume()
                self.continued += 1
        self._collect()

    def _check_for_leaks(self):
        """While orphaned children still live."""
        residents = {resident.client.pid for resident in self.residents}
        wait_until(lambda: {row["pid"] for row in self.rig.processes()} == residents)

        def claims():
            report = gpus(self.rig)
            return report["queue"] + [row for device in report["devices"] for row in device["holders"]]

        wait_until(lambda: not claims())
        for pattern, offset in HIGH_WATER_MARKS.items():
            for path in self.rig.dir.glob(pattern):
                (used,) = struct.unpack_from("I", path.read_bytes(), offset)
                # Twice, since the driver may keep a process's memory for a moment after its end.
                assert used <= 2 * self.crowd + len(residents), f"{path} does not reuse its places: {used}"
        while self.ended:
            self.rig.forget(self.ended.pop())

    def _check_priorities(self):
        for resident, work in self.residents.items():
            if resident.client is not self.stage.urgent:
                self.stage.assert_held(resident.client)
                work.expect_launches(1)
            work.check()

    def summary(self):
        lines = [f"{self.faults.total()} faults and {self.continued} SIGCONT, with seed {self.seed}:"]
        lines += [f"  {count:6} {name} while {phase}" for (name, phase), count in sorted(self.faults.items())]
        endings = ", ".join(f"{count} {outcome}" for outcome, count in sorted(self.outcomes.items()))
        lines.append(
            f"{self.outcomes.total()} processes: {endings}; none took over {self.longest_life:.1f} s"
        )
        lines.append(f"No hang, crash, wrong result or leak; priorities held at all {self.checks} checks")
        return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=10_000, help="how many SIGKILL and SIGSTOP")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--gpu", action="store_true", help="use the real driver; not under MPS")
    arguments = parser.parse_args()
    start = time.monotonic()
    with contextlib.closing(Rig(arguments.gpu)) as rig:
        chaos = Chaos(rig, arguments.seed)
        chaos.run(arguments.faults)
    driver = "real" if arguments.gpu else "simulated"
    print(f"{chaos.summary()}\nIn {time.monotonic() - start:.0f} s on the {driver} driver")


if __name__ == "__main__":
    main()
