"""How a swapped process meets signals, exits, children and libraries that reach past Deft."""

import sys

import cuda_names as cuda
import pytest
from harness import wait_until
from plugins import build_plugin
from programs import PRELUDE
from swapping import MIB, SMALL_GPU, Buffer

pytestmark = pytest.mark.sim_only

# It has 40 MiB, and goes on when its input ends.
HOLDS_MEMORY = """
start()
address = c.c_uint64()
assert cuda.cuMemAlloc_v2(c.byref(address), c.c_size_t(40 << 20)) == 0
{}
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def urgent(rig):
    rig.env |= SMALL_GPU
    return rig.start(priority="high")


def victim_of(rig, first="", then=""):
    program = rig.start_program([sys.executable, "-c", PRELUDE + HOLDS_MEMORY.format(first) + then], swap=1)
    program.read_line()
    return program


def test_ctrl_c_ends_the_wait_of_a_program_that_handles_it(rig, urgent):
    then = """
signal.signal(signal.SIGINT, lambda *_: None)

def press():  # More than once, in case the first comes before the call.
    while not time.sleep(0.5):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

threading.Thread(target=press, daemon=True).start()
print(cuda.cuCtxSynchronize(), cuda.cuCtxSynchronize())
signal.signal(signal.SIGINT, signal.SIG_IGN)
"""
    victim = victim_of(rig, then=then)
    urgent.do("take", bytes=40 * MIB)
    assert victim.finish().split() == [str(cuda.OUT_OF_MEMORY)] * 2


@pytest.mark.parametrize("has_room", [True, False], ids=["room", "no room"])
def test_a_call_during_exit_brings_the_memory_back_but_does_not_wait_for_room(
    rig, urgent, tmp_path, has_room
):
    source = """#include <stdio.h>
#include <stdlib.h>
int cuCtxSynchronize(void);
void call(void) { dprintf(1, "%d", cuCtxSynchronize()); }
void handler(void) { atexit(call); }"""
    victim = victim_of(rig, f"c.CDLL({build_plugin(tmp_path, source, '-l:libcuda.so.1')!r}).handler()")
    block = urgent.do("take", bytes=40 * MIB)["id"]
    if has_room:
        urgent.do("give_back", id=block)
    assert victim.finish() == str(0 if has_room else cuda.DEINITIALIZED)
    assert victim.stderr() == ""


def test_a_library_that_is_linked_past_deft_keeps_the_process_resident(rig, urgent, tmp_path):
    source = "int cuLaunchKernel_v99(void); int f(void) { return cuLaunchKernel_v99(); }"
    victim = victim_of(rig, f"c.CDLL({build_plugin(tmp_path, source, '-l:libcuda.so.1')!r})")
    assert urgent.result_of("take", bytes=40 * MIB) == cuda.OUT_OF_MEMORY
    wait_until(lambda: "linked to cuLaunchKernel_v99" in victim.stderr())


def test_children_leave_their_parents_memory_alone(rig, urgent):
    victim = rig.start(swap=1)
    buffer = Buffer(victim, 40)
    assert victim.do("clean_up_in_vfork_child")["status"] == 0
    block = urgent.do("take", bytes=40 * MIB)["id"]
    assert victim.do("fork", child="exit")["exit_code"] == 0
    urgent.do("give_back", id=block)
    assert buffer.is_intact()


def test_an_option_set_too_late_is_named(rig):
    program = PRELUDE + "cuda.cuInit(0); os.environ['DEFT_SWAP'] = '1'; start(); launch()"
    assert "DEFT_SWAP is ignored, since it was set after" in rig.run([sys.executable, "-c", program]).stderr
