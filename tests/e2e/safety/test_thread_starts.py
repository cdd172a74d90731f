"""Any of Deft's threads may fail to start, as under `ulimit -u`: one warning, and the program runs on."""

import pytest
from harness import LIBDEFT
from held_work import finishes
from placing import DEVICE_UNAVAILABLE, applicant, holders, placed
from plugins import build_plugin

pytestmark = pytest.mark.sim_only

# The driver's threads and the program's still start.
LIMIT = """#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
_Atomic int started;
int pthread_create(void* thread, void* attributes, void* body, void* argument) {
    Dl_info owner;
    dladdr(body, &owner);
    if (strstr(owner.dli_fname, "/libdeft") && ++started > atoi(getenv("THREADS_ALLOWED"))) return EAGAIN;
    int (*next)(void*, void*, void*, void*) = dlsym(RTLD_NEXT, "pthread_create");
    return next(thread, attributes, body, argument);
}"""


@pytest.fixture
def allow(tmp_path):
    """Gives the variables with which Deft can start only that many threads."""
    build_plugin(tmp_path, LIMIT)
    return lambda count: {"LD_PRELOAD": f"{LIBDEFT}:{tmp_path}/plugin.so", "THREADS_ALLOWED": str(count)}


@pytest.mark.parametrize("allowed", range(4), ids=["watchdog", "poller", "planner", "tracer"])
def test_a_process_without_a_thread_of_the_scheduler_is_not_held_and_holds_nobody(rig, allow, allowed):
    rig.start(priority="high").block()
    client = rig.start(priority="low", min_share="0", trace=rig.root / "trace.json", env=allow(allowed))
    client.do("launch", count=3)
    assert finishes(client, 3)
    (warning,) = client.stderr().splitlines()
    assert "without scheduling" in warning
    assert "ulimit -u" in warning
    assert [row["priority"] for row in rig.processes()] == [75]
    assert client.exit() == 0


@pytest.mark.parametrize("allowed", [3, 4], ids=["restorer", "parker"])
def test_a_process_without_a_thread_for_parking_stays_resident(rig, allow, allowed):
    client = rig.start(park_after="100ms", env=allow(allowed))
    client.do("launch", count=3)
    assert finishes(client, 3)
    (warning,) = client.stderr().splitlines()
    assert "stays resident" in warning
    assert client.exit() == 0


def test_a_reservation_lasts_without_its_keeper(rig, allow):
    client = placed(rig, exclusive=1, env=allow(0))
    assert "would not outlast a damaged ledger" in client.stderr()
    assert [holder["pid"] for holder in holders(rig)] == [client.pid]


def test_a_process_that_cannot_wait_for_a_device_is_refused(rig, allow):
    placed(rig, exclusive=1)
    client = applicant(rig, exclusive=1, gpu_wait="forever", env=allow(0))
    assert client.result_of("init") == DEVICE_UNAVAILABLE
    assert "cannot start the thread that waits" in client.stderr()
