"""A name with quotes, newlines, escape codes or markup stays text in every output."""

import contextlib
import json
import os
import shutil
import sys

import pytest
from harness import CLIENT, DEFT
from observing import Terminal, promtool, read_trace, values_of
from placing import holders

pytestmark = pytest.mark.sim_only

NAME = 'a"}\\ 1\n\x1b]2;x\x07\x1b[2J<b>{0}%s\x9b\u202e\udcffz'
SHOWN = 'a"}\\ 1\\x0a\\x1b]2;x\\x07\\x1b[2J<b>{0}%s\\xc2\\x9b\\xe2\\x80\\xae\\xffz'
IN_JSON = NAME.replace("\udcff", "\\xff")


def is_plain(text):
    return text.replace("\n", "").isprintable()


@pytest.fixture
def named(rig, tmp_path):
    """One process under Deft, and one outside whose program has such a name."""
    rig.start(name=NAME)
    program = tmp_path / 'o"\n\x1b[2J<i>'
    os.symlink(CLIENT, program)
    rig.start(deft=False, prefix=["sh", "-c", 'shift; exec "$0" "$@"', program])
    return rig


def test_top(named):
    text = named.deft("top", "--interval", "100ms").stdout
    assert is_plain(text) and SHOWN in text and 'o"\\x0a\\x1b[2J<i>' in text
    text = named.deft("top", "--interval", "100ms", "--json").stdout
    assert is_plain(text) and json.loads(text)["devices"][0]["processes"][0]["name"] == IN_JSON
    with contextlib.closing(Terminal(named, width=200)) as top:
        top.wait_for("GPU 0.*outside")
        top.press("Down", "Down", "p")
        assert top.wait_for("Priority for").count(SHOWN) == 2
        assert top.tmux("display-message", "-p", "#{pane_title}") != "x\n"


def test_metrics(named):
    text = named.deft("metrics").stdout
    promtool("check", "metrics", text=text)
    assert is_plain(text) and values_of(text, "deft_process_priority", name=SHOWN) == [50]
    text = named.deft("metrics", "--json").stdout
    assert is_plain(text) and json.dumps(IN_JSON) in text


def test_trace(rig):
    path = rig.root / "trace"
    client = rig.start(name=NAME, trace=path)
    client.do("serve", requests=1, kernels=[10])
    client.exit()
    assert is_plain(path.read_text()) and list(read_trace(path)) == [SHOWN]


def test_doctor(named):
    named.env["DEFT_NAME"] = NAME
    text = named.deft("doctor").stdout
    assert is_plain(text) and SHOWN in text and 'o"\\x0a\\x1b[2J<i>' in text
    text = named.deft("doctor", "--json").stdout
    assert is_plain(text) and json.dumps(IN_JSON) in text


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_report(rig, tmp_path, flags):
    path = rig.root / "report"
    program = shutil.copy(CLIENT, tmp_path / NAME)  # So that it is also in the command and the stacks.
    runner = ["sh", "-c", 'shift; exec "$0" "$@"', program]
    client = rig.start(deft=False, name=NAME, prefix=[DEFT, "report", *flags, "--output", path, *runner])
    client.do("train", kernels=[10])
    assert client.exit() == 0
    text = path.read_text()
    assert is_plain(text) and text.count(json.dumps(IN_JSON)[1:-1] if flags else SHOWN) >= 3


RETITLED_WORKER = """
import ctypes, os, sys
libc = ctypes.CDLL(None)
if os.fork():
    os.wait()
    sys.exit()
# As the setproctitle package does: the environment moves, and the title takes its place and that of argv.
for name, value in os.environb.items():
    libc.setenv(name, value, 1)
start, _, _, end = map(int, open("/proc/self/stat").read().rpartition(")")[2].split()[45:49])
ctypes.memmove(start, b"x".ljust(end - start, bytes(1)), end - start)
cuda = ctypes.CDLL("libcuda.so.1")
assert not cuda.cuInit(0) and not cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
print("{}", flush=True)
sys.stdin.read()
"""


def test_a_worker_that_changes_its_title_keeps_its_name_and_pod(rig):
    pod = {"POD_NAME": "llm-0", "POD_NAMESPACE": "prod"}
    rig.spawn(prefix=[sys.executable, "-c", RETITLED_WORKER], env=pod, gpu="auto").receive()
    name = os.path.basename(sys.executable)
    assert [holder["name"] for holder in holders(rig)] == [name]
    text = rig.deft("metrics").stdout
    assert values_of(text, "deft_process_priority", name=name, pod="llm-0", namespace="prod") == [50]
