"""deft top, as a snapshot and in a real terminal."""

import contextlib
import getpass
import json
import re
import signal

import pytest
from harness import wait_until
from observing import Terminal

pytestmark = pytest.mark.sim_only


def snapshot(rig, interval="100ms"):
    return json.loads(rig.deft("top", "--json", "--interval", interval).stdout)["devices"]


def by_name(device):
    return {process["name"]: process for process in device["processes"]}


@pytest.fixture
def terminal(rig):
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            contextlib.closing(Terminal(rig, *flags, **options))
        )


def test_the_time_goes_to_whoever_may_run(rig):
    urgent = rig.start(name="urgent", priority="high")
    held = rig.start(name="held", priority="low", min_share="0")
    equals = [rig.start(name=name, priority="high") for name in ("equal", "idle")]
    for client in (urgent, equals[0], held):
        client.block()
    rows = by_name(snapshot(rig, "300ms")[0])
    shares = {name: row["gpu_share"] for name, row in rows.items()}
    assert shares == pytest.approx({"urgent": 0.5, "equal": 0.5, "held": 0, "idle": 0}, abs=0.1)
    assert rows["held"]["state"] == "held"
    assert (rows["held"]["status"]["priority"], rows["held"]["memory_bytes"]) == (25, 500 << 20)


def test_bursts_are_counted_by_the_second(rig):
    server = rig.start(name="server")
    server.do("serve", kernels=[100], period_us=25_000, thread="worker", wait=False)
    assert 10 < by_name(snapshot(rig, "500ms")[0])["server"]["bursts_per_second"] < 45


def test_p50_is_the_usual_burst_and_p99_the_slow_one(rig):
    server = rig.start()
    server.do("time_requests", kernels=[1000], pauses_us=[3000] * 9)
    server.do("time_requests", kernels=[300_000], pauses_us=[3000])
    wait_until(lambda: (server.status()["burst_p99_seconds"] or 0) >= 0.3)
    assert 0.001 <= server.status()["burst_p50_seconds"] < 0.3
    assert re.search(r"P50 +P99.*\n.* \d+\.\d\dms +\d+ms ", rig.deft("top", "--interval", "100ms").stdout)


@pytest.mark.parametrize("options", [{}, {"memory_limit": "1GiB"}])
def test_the_context_is_what_the_application_did_not_allocate(rig, options):
    client = rig.start(**options)

    def shown():
        process = snapshot(rig)[0]["processes"][0]
        return process["memory_bytes"], process["context_memory_bytes"]

    wait_until(lambda: shown() == (500 << 20, 500 << 20))
    taken = {form: client.do("take", bytes=100 << 20, form=form)["id"] for form in ("plain", "handle")}
    wait_until(lambda: shown() == (700 << 20, 500 << 20))
    client.do("give_back", id=taken["plain"], form="plain")
    wait_until(lambda: shown() == (600 << 20, 500 << 20))
    client.do("take", bytes=100 << 20, form="async")
    wait_until(lambda: shown()[1] is None)


def test_a_process_without_deft_is_marked_and_gets_its_figures_from_nvml(rig):
    rig.env["SIMNVML_LOAD"] = "80"
    rig.start(name="inside")
    outside = rig.start(deft=False)
    [device] = snapshot(rig)
    readings = (
        "compute_share",
        "memory_copy_share",
        "power_watts",
        "power_limit_watts",
        "temperature_celsius",
    )
    assert [device[key] for key in readings] == [0.8, 0.4, 70, 400, 41]
    assert by_name(device)["cuda_client"] == {
        "pid": outside.pid,
        "user": getpass.getuser(),
        "name": "cuda_client",
        "state": "outside",
        "gpu_share": 0.4,
        "memory_bytes": 500 << 20,
        "context_memory_bytes": None,
        "bursts_per_second": None,
        "status": None,
    }


def test_under_mig_compute_comes_from_deft_and_the_rest_is_unknown(rig):
    rig.env["SIMCUDA_MIG"] = "xxx"
    rig.start(name="member").block()
    rig.start(deft=False, devices=(1,)).block(device=1)
    busy, foreign, empty = snapshot(rig)
    assert (busy["label"], busy["compute_estimated"], busy["memory_copy_share"]) == ("MIG 0:0", True, None)
    assert busy["compute_share"] > 0.8
    assert (foreign["compute_share"], foreign["processes"][0]["gpu_share"], empty["compute_share"]) == (
        None,
        None,
        0,
    )
    assert re.search(
        r"compute +~\d+%.*mem copy +\?", rig.deft("top", "--interval", "100ms").stdout, re.DOTALL
    )


@pytest.mark.parametrize("quirk", ["no_driver", "no_processes", "hidden_pids", "host_pids"])
def test_where_nvml_does_not_match_nobody_is_called_an_outsider(rig, quirk):
    rig.start(name="member").block()
    rig.env["SIMNVML_QUIRKS"] = quirk
    [device] = snapshot(rig)
    member = by_name(device)["member"]
    assert (member["memory_bytes"], member["gpu_share"] > 0.8) == (None, True)
    assert "outside" not in [process["state"] for process in device["processes"]]


def test_piped_it_prints_one_plain_snapshot_in_the_order_asked_for(rig):
    for name, priority in (("beta", "high"), ("alpha", "low")):
        rig.start(name=name, priority=priority)
    for flags, order in (((), ["beta", "alpha"]), (("--sort", " Name"), ["alpha", "beta"])):
        text = rig.deft("top", "--interval", "0.1 s", *flags).stdout
        assert re.findall("alpha|beta", text) == order
        assert "\x1b" not in text and text.count("GPU 0") == 1


def test_it_works_with_no_gpu_and_reports_a_damaged_table(rig):
    rig.env["SIMNVML_QUIRKS"] = "no_driver"
    assert "No GPU is known" in rig.deft("top", "--interval", "100ms").stdout
    rig.dir.mkdir()
    (rig.dir / "GPU-0.v2.table").write_text("junk")
    done = rig.deft("top", "--interval", "100ms", check=False)
    assert (done.returncode, "is damaged" in done.stdout) == (1, True)


@pytest.mark.parametrize("flags", [("--interval", "2"), ("--interval", "1ms"), ("--sort", "colour")])
def test_a_wrong_flag_says_what_it_takes(rig, flags):
    done = rig.deft("top", *flags, check=False)
    assert (done.returncode, flags[0] in done.stderr, "takes" in done.stderr) == (2, True, True)


def test_it_follows_processes_and_restores_the_terminal(rig, terminal):
    top = terminal()
    top.wait_for("GPU 0  Simulated GPU.*70 of 400 W  41 °C.*compute.*▁▁▁")
    client = rig.start(name="newcomer")
    top.wait_for("newcomer +50 +idle")
    client.block()
    top.wait_for("newcomer +50 +active +100%")
    client.kill()
    wait_until(lambda: "newcomer" not in top.screen())
    top.press("q")
    assert "GPU 0" not in top.wait_for("ended with 0\nicanon")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_restores_the_terminal_too(terminal, number):
    top = terminal()
    top.wait_for("GPU 0")
    top.signal(number)
    top.wait_for(r"ended with \d+\nicanon")


def test_keys_sort_the_rows(rig, terminal):
    for name, priority in (("beta", "high"), ("gamma", "normal"), ("alpha", "low")):
        rig.start(name=name, priority=priority)
    top = terminal()
    top.wait_for("beta.*gamma.*alpha")
    top.press("Left")
    top.wait_for("alpha.*beta.*gamma.*sort: name")
    top.press("r")
    top.wait_for("gamma.*beta.*alpha")


def test_a_priority_is_changed_on_each_gpu_of_the_selected_process(rig, terminal):
    rig.env["SIMCUDA_DEVICES"] = "2"
    first = rig.start(name="first", priority="60")
    second = rig.start(name="second", devices=(0, 1))
    rig.start(deft=False)
    top = terminal()
    top.wait_for("first.*second.*outside")
    top.press("p")
    top.wait_for("Select a process first")
    top.press("Down", "Down", "Down", "p", "hgih", "Enter")
    top.wait_for("The priority.*hgih")
    top.press("p", "10", "Escape")
    top.wait_for("q quit")
    top.press("p", "HIGHx", "BSpace", "Enter")
    top.wait_for("second +75.*first +60.*priority 50 -> 75")
    assert [row["priority"] for row in (first.status(), second.status(0), second.status(1))] == [60, 75, 75]
    top.press("Down", "Down", "p")
    top.wait_for("this process has no priority")


def test_a_prompt_keeps_to_its_process_and_to_the_ceiling(rig, terminal):
    config = rig.root / "deft.conf"
    config.write_text("DEFT_MAX_PRIORITY=60\n")
    leaving, staying = rig.start(name="leaving", priority="55"), rig.start(name="staying")
    top = terminal(env=[f"DEFT_CONFIG={config}"])
    top.wait_for("leaving.*staying")
    top.press("Down", "Down", "p", "10")
    top.wait_for("Priority for leaving")
    leaving.kill()
    wait_until(lambda: top.screen().count("leaving") == 1)
    top.press("Enter")
    top.wait_for("has ended")
    assert staying.status()["priority"] == 50
    top.press("Down", "Down", "p", "90", "Enter")
    top.wait_for("staying +60.*lowered to 60")


def test_a_small_terminal_keeps_the_main_columns_and_scrolls(rig, terminal):
    rig.env["SIMCUDA_DEVICES"] = "8"
    rig.start(name="a-process-with-a-long-name")
    top = terminal(width=160, height=50)
    top.wait_for("SPACING +DELAY.*a-process-with-a-long-name.*GPU 7")
    top.tmux("resize-window", "-x", "40", "-y", "10")
    assert "DELAY" not in top.wait_for(r"PID +NAME +PRIO +GPU\n.*a-process-\S*… +50.*more lines")
    top.press("Down", "End")
    assert "GPU 0" not in top.wait_for("GPU 7")
    top.tmux("resize-window", "-x", "2", "-y", "1")
    top.press("PPage", "NPage", "Home", "p")
    top.tmux("resize-window", "-x", "80", "-y", "24")
    top.wait_for("GPU 0")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_no_color_is_honoured(terminal, no_color):
    top = terminal(env=[f"NO_COLOR={no_color}"])
    top.wait_for("▁")
    assert bool(re.search(r"\x1b\[(\d+;)*3[0-8]", top.screen(styles=True))) == (not no_color)


def test_a_plain_locale_and_an_unknown_terminal_get_ascii(rig, terminal):
    rig.start(name="naïve")
    assert terminal(env=["LC_ALL=C", "TERM=no-such-terminal"]).wait_for(r"___.*na\\xc3\\xafve").isascii()
