"""A process may exit from anywhere, and may run out of threads or address space."""

import json
import os
import resource
from pathlib import Path

import pytest
from harness import DEFT
from held_work import finishes
from programs import PRELUDE

pytestmark = pytest.mark.sim_only  # These make hundreds of contexts.

# Each child is interrupted at another moment of its launches and waits.
EXITS = """
def serve():
    cuda.cuCtxSetCurrent(context)
    while True:
        launch()
        cuda.cuStreamSynchronize(None)

def run(delay):
    start()
    if sys.argv[1] == "handler":
        libc.signal(signal.SIGALRM, libc.exit)
        signal.setitimer(signal.ITIMER_REAL, delay)
        serve()
    threading.Thread(target=serve).start()
    time.sleep(delay)
    libc.exit(signal.SIGALRM)

# They overlap, since one that is interrupted under a lock gives Deft's threads a second to stop.
for number in range(150):
    if os.fork() == 0:
        run(0.002 + number * 1e-5)
    time.sleep(0.02)
print(sum(os.waitstatus_to_exitcode(os.wait()[1]) == signal.SIGALRM for _ in range(150)))
"""


@pytest.mark.parametrize("way", ["handler", "thread"])
def test_exit_may_interrupt_a_launch_or_a_wait(rig, way):
    rig.start(priority="low")
    quick = {"SIMCUDA_INSTANT": "1", "SIMCUDA_DIR": ""}
    assert rig.python(PRELUDE + EXITS, way, priority="high", name="server", env=quick) == "150\n"


# The system call runs no fork handlers, as _Fork() and clone() do not.
BARE_FORK = """
start()
launch()
clone = {"x86_64": 56, "aarch64": 220}[os.uname().machine]
if (child := libc.syscall(clone, signal.SIGCHLD, 0, 0, 0, 0)) == 0:
    libc.exit(7)
assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
launch()
os.system(f"{sys.argv[1]} status --json")
"""


def test_a_child_that_ran_no_fork_handlers_exits_without_its_parent(rig):
    status = json.loads(rig.python(PRELUDE + BARE_FORK, DEFT, name="parent"))
    (row,) = status["gpus"][0]["processes"]
    assert (row["name"], row["launches"]) == ("parent", 2)


@pytest.mark.parametrize("spare_mib", [0, 1, 4, 12, 20])
def test_a_process_runs_on_without_room_for_the_table_or_the_threads(rig, spare_mib):
    rig.start(priority="high").block()
    client = rig.start(devices=(), priority="low", min_share="0", env={"SIMCUDA_DIR": ""})
    client.do("init")
    used = int(Path(f"/proc/{client.pid}/statm").read_text().split()[0]) * os.sysconf("SC_PAGE_SIZE")
    limits = resource.prlimit(client.pid, resource.RLIMIT_AS)
    resource.prlimit(client.pid, resource.RLIMIT_AS, (used + (spare_mib << 20), limits[1]))
    client.do("retain")
    resource.prlimit(client.pid, resource.RLIMIT_AS, limits)
    client.open()
    client.do("launch", count=3)
    assert finishes(client, 3)
    assert "without scheduling" in client.stderr()
    assert client.exit() == 0
