"""Drives `deft top` in a real terminal and `deft metrics` as a server, and reads traces."""

import fcntl
import json
import os
import re
import select
import shutil
import subprocess
import urllib.request
from pathlib import Path

from harness import DEFT, TIMEOUT, wait_until

ROOT = Path(__file__).parents[2]


def promtool(*arguments, text=None):
    """Fails the test unless promtool accepts."""
    program = shutil.which("promtool", path=f"{os.environ['PATH']}:{ROOT}/.deps/promtool/usr/bin")
    assert program, "promtool is missing; scripts/test.sh fetches it"
    done = subprocess.run([program, *arguments], input=text, capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stdout + done.stderr


class Terminal:
    """`deft top` in a tmux server of its own, followed by a shell command that shows how it ended."""

    def __init__(self, rig, *flags, width=120, height=30, env=()):
        self.command = ["tmux", "-u", "-f", "/dev/null", "-S", rig.root / "tmux"]
        self.env = rig.env | {"LC_ALL": "C.UTF-8", "NO_COLOR": ""}
        script = '"$@"; echo "ended with $?"; stty -a | grep -o -- "-*icanon"; sleep 60'
        top = ["env", *env, DEFT, "top", "--interval", "100ms", *flags]
        self.tmux("new-session", "-d", "-x", str(width), "-y", str(height), "sh", "-c", script, "sh", *top)

    def tmux(self, *arguments):
        return subprocess.check_output([*self.command, *arguments], env=self.env, text=True, timeout=TIMEOUT)

    def screen(self, styles=False):
        return self.tmux("capture-pane", "-p", *(["-e"] if styles else []))

    def wait_for(self, pattern):
        """The screen, once it matches."""
        seen = [""]

        def matches():
            seen[0] = self.screen()
            return re.search(pattern, seen[0], re.DOTALL)

        try:
            wait_until(matches)
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{seen[0]}") from None
        return seen[0]

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def signal(self, number):
        shell = self.tmux("display-message", "-p", "#{pane_pid}").strip()
        os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), number)

    def close(self):
        self.tmux("kill-server")


def parse_metrics(text):
    """Each series as (name, labels, value)."""
    series = []
    for line in text.split("\n")[:-1]:
        if not line.startswith("#"):
            name, labels, value = re.fullmatch(r"(\w+)(\{.*\})? (\S+)", line).groups("")
            pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
            series.append(
                (name, {key: re.sub(r"\\(.)", r"\1", quoted) for key, quoted in pairs}, float(value))
            )
    return series


def values_of(text, name, /, **labels):
    return [
        value for found, has, value in parse_metrics(text) if found == name and labels.items() <= has.items()
    ]


class Exporter:
    def __init__(self, rig, address="0"):
        command = [DEFT, "metrics", "--listen", address]
        self.process = subprocess.Popen(command, env=rig.env, stderr=subprocess.PIPE, text=True)
        assert select.select([self.process.stderr], [], [], TIMEOUT)[0]
        self.url = re.fullmatch(r"deft: serving (\S+)\n", self.process.stderr.readline())[1]

    def open(self, suffix="", method="GET"):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return direct.open(urllib.request.Request(self.url + suffix, method=method), timeout=TIMEOUT)

    def scrape(self):
        with self.open() as response:
            return response.read().decode()

    def value(self, name, /, **labels):
        return sum(values_of(self.scrape(), name, **labels))

    def close(self):
        self.process.kill()
        self.process.communicate()


def read_trace(path):
    """By process and event name, each (start, end) in seconds. The end is None if it had not come."""
    if not path.exists():
        return {}
    with path.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        events = json.loads((file.read() or "[") + "]")
    names = {
        e["pid"]: e["args"]["name"].rpartition(" (PID")[0] for e in events if e["name"] == "process_name"
    }
    trace = {}
    for event in (event for event in events if event["ph"] != "M"):
        found = trace.setdefault(names[event["pid"]], {}).setdefault(event["name"], [])
        at = event["ts"] / 1e6
        if event["ph"] == "E":
            found[-1] = (found[-1][0], at)
        else:
            found.append((at, None if event["ph"] == "B" else at + event.get("dur", 0) / 1e6))
    return trace
