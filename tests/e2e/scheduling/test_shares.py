"""Shares by weight, and limits. The margins are wide, since exactness is for the benchmark."""

import os
import signal

import pytest
from harness import wait_until
from held_work import is_held
from serving import row_when
from shares import assert_keep_to, in_steps, saturate, shares, uses

# The simulated GPU idles for long at a sync point.
KERNEL_US = {"gate": 500, "sync": 4000}


def near(share):
    return pytest.approx(share, abs=0.06)


def configure(rig, text):
    (rig.root / "deft.conf").write_text(text)
    rig.env["DEFT_CONFIG"] = str(rig.root / "deft.conf")


def test_weights_hold_and_can_be_changed(rig, mode):
    heavy, light = rig.start(weight=3, mode=mode), rig.start(mode=mode)
    clocks = saturate(heavy, us=KERNEL_US[mode]), saturate(light, us=KERNEL_US[mode])
    assert shares(*clocks)[0] == near(0.75)
    assert "weight 3 -> 0.25" in rig.deft("set", heavy.pid, "--weight", "0.25").stdout
    assert shares(*clocks)[0] == near(0.2)


def test_an_account_gets_the_same_with_more_processes(rig):
    configure(rig, "DEFT_SHARE_BY=job")
    # All join first, since what a process queues while it is alone has no points.
    clients = [rig.start(), *(rig.start(job_id="sweep") for _ in range(4))]
    found = shares(*map(saturate, clients))
    assert found == [near(0.5), *[near(0.125)] * 4]
    accounts = sorted(rig.status()["gpus"][0]["accounts"], key=lambda account: account["processes"])
    assert [(each["kind"], each["processes"], each["due_share"]) for each in accounts] == [
        ("job", 1, 0.5),
        ("job", 4, 0.5),
    ]
    assert accounts[0]["actual_share"] / sum(each["actual_share"] for each in accounts) == near(0.5)


def test_long_kernels_get_no_more_than_a_graph_of_short_ones(rig):
    long, graph = rig.start(weight=1), rig.start(weight=1)
    graph.do("build_graph", nodes=[{"us": 100}] * 50)
    graph.do("launch_graph", count=1_000_000, sync=True, thread="worker", wait=False)
    assert shares(saturate(long, us=20_000), lambda: graph.completed() * 100e-6)[0] == near(0.5)


def test_a_heavy_process_keeps_its_share_across_the_gaps_between_its_steps(rig):
    heavy, light = rig.start(weight=9), rig.start()
    assert (
        shares(in_steps(heavy, [500] * 10), saturate(light, us=5000))[0] > 0.7
    )  # It gets half if it loses each gap.


def test_a_heavy_process_keeps_its_share_if_its_host_is_slow_at_the_start_of_each_step(rig):
    heavy, light = rig.start(weight=9), rig.start()
    kernels = [10] * 15 + [500] * 90
    found = shares(in_steps(heavy, kernels, host_us=200), saturate(light, us=500))
    assert found[0] > 0.78  # It gets under 0.65 if each slow start costs it the rest of its turns.


def test_work_that_outlasts_its_prediction_is_not_time_sliced_with_the_next_slice(rig):
    heavy, light = rig.start(weight=9), rig.start()
    kernels = [10] * 30 + [1500] * 30  # Only an argument tells them apart.
    found = shares(in_steps(heavy, kernels, host_us=200), saturate(light, us=500))
    assert found[0] > 0.66


def test_a_slow_host_does_not_leave_the_gpu_idle_in_its_slice(rig):
    slow, busy = rig.start(weight=9), rig.start()
    # It asks for a fifth of the GPU at most.
    assert shares(in_steps(slow, [100] * 100, host_us=500), saturate(busy))[1] > 0.6


def test_a_deadline_buys_no_share_even_with_pauses_between_requests(rig):
    hurried, heavy = rig.start(slo="50ms"), rig.start(weight=9)
    clocks = in_steps(hurried, [1000] * 20, period_us=50_000), saturate(heavy)
    assert shares(*clocks)[0] < 0.2  # It asks for 0.4.


def test_a_weight_for_a_user_makes_one_account_of_all_its_processes(rig):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    rig.start()
    rig.deft("set", "--user", "root", "--weight", "0.5", "--compute-limit", "20%")
    rig.start(weight=100)
    (account,) = wait_until(lambda: len(found := rig.status()["gpus"][0]["accounts"]) == 1 and found)
    fields = ("kind", "name", "processes", "weight", "compute_limit")
    assert [account[field] for field in fields] == ["user", "root", 2, 0.5, 0.2]


def test_a_new_table_does_not_charge_a_limited_process_for_its_rests(rig):
    client = rig.start(compute_limit="2%")
    clock = saturate(client, us=1000)
    wait_until(lambda: clock() > 0.04)
    next(rig.dir.glob("*.table")).unlink()
    wait_until(lambda: "joined the new one" in client.stderr())
    before = clock()
    wait_until(lambda: clock() > before + 0.01, timeout=10)


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_the_share_of_a_lost_process_goes_to_the_others(rig, fate):
    lost, other = rig.start(weight=1000), rig.start(weight=0.001)
    clock = saturate(lost)
    wait_until(lambda: clock() > 0.01)
    clock = saturate(other)
    lost.signal(fate)
    wait_until(lambda: clock() > 0.2)


def test_a_kernel_that_waits_does_not_keep_its_slice(rig):
    waiting, other = rig.start(weight=1), rig.start()
    waiting.block()
    clock = saturate(other)
    wait_until(lambda: clock() > 0.2)


def test_an_urgent_process_holds_all_who_share(rig):
    urgent = rig.start(priority="high")
    sharing = [rig.start(weight=weight, min_share="0") for weight in (1, 3)]
    urgent.block()
    clocks = [saturate(client) for client in sharing]
    assert all(is_held(client) for client in sharing)
    urgent.release()
    assert shares(*clocks)[0] == near(0.25)


def test_a_limit_caps_a_whole_job_on_an_idle_gpu_and_can_be_changed(rig, mode):
    job = [rig.start(compute_limit="20%", job_id="train", mode=mode) for _ in range(2)]
    clocks = [saturate(client, us=KERNEL_US[mode]) for client in job]
    assert_keep_to(0.2, *clocks)
    assert row_when(job[0], lambda row: row["state"] == "limited")["compute_limit"] == 0.2
    rig.deft("set", job[0].pid, "--compute-limit", "40%")
    late = rig.start(compute_limit="20%", job_id="train", mode=mode)
    assert [client.status()["compute_limit"] for client in (*job, late)] == [0.4] * 3
    assert_keep_to(0.4, *clocks)


def test_the_ceiling_caps_all_of_a_users_jobs_whatever_their_kernels(rig):
    configure(rig, "DEFT_MAX_COMPUTE=30%")
    clocks = [saturate(rig.start(compute_limit="none"), us=us) for us in (200, 8000)]
    assert_keep_to(0.3, *clocks)


def test_a_limited_urgent_process_holds_nobody_while_it_rests(rig):
    urgent, background = rig.start(priority="high", compute_limit="25%"), rig.start(min_share="0")
    limited, rest = uses(saturate(urgent), saturate(background))
    assert 0.15 < limited < 0.3 < rest


def test_status_top_and_metrics_show_the_accounts(rig):
    configure(rig, "DEFT_SHARE_BY=namespace\nDEFT_WEIGHT.namespace.web=3\nDEFT_MAX_COMPUTE.namespace.web=60%")
    for name in ("web", "<b>\x1b"):
        clock = saturate(rig.start(env={"POD_NAMESPACE": name}))
        wait_until(lambda clock=clock: clock() > 0)
    for command in (["status"], ["top", "--once"]):
        rows = [line.split() for line in rig.deft(*command).stdout.splitlines()]
        assert [row[1:7] for row in rows if row[:1] == ["namespace"]] == [
            ["<b>\\x1b", "50", "1", "1", "-", "40%"],
            ["web", "50", "1", "3", "60%", "60%"],
        ]
    due = [line for line in rig.deft("metrics").stdout.splitlines() if line.startswith("deft_account_due")]
    assert [line.split()[-1] for line in due if 'account="web"' in line] == ["0.6"]
