"""A held process still gets some GPU time, so nothing starves or deadlocks."""

from harness import stays, wait_until
from held_work import finishes, is_held, submit


def test_an_urgent_process_that_waits_for_a_held_one_gets_its_answer(rig, mode):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", mode=mode)
    urgent.block()  # Until the background is done, as with a pipe or a collective between them.
    submit(background, 20)
    assert finishes(background, 20)
    assert urgent.status()["state"] == "active"
    assert background.status()["held_seconds"] > 0.4


def test_the_gate_of_a_failed_launch_is_passed_too(rig):
    urgent, background = rig.start(priority="high"), rig.start(priority="low", min_share="10%")
    urgent.block()
    assert background.result_of("launch", stream="side", grid=0) != 0
    background.do("sync", stream="side")
    assert urgent.status()["state"] == "active"


def test_turns_are_no_free_run(rig, mode):
    rig.start(priority="high").block()
    background = rig.start(priority="low", mode=mode, min_share="1%", sync_every=1)
    submit(background, 400, us=1000)
    wait_until(background.completed)
    # Time-slicing alone would finish them all in this second.
    assert stays(lambda: background.completed() < 200, seconds=1)


def test_every_held_process_gets_turns_but_one_that_asks_for_none(rig):
    rig.start(priority="high").block()
    modest = rig.start(priority="low", min_share="0")
    others = [
        rig.start(priority=priority, min_share=share)
        for priority, share in [(10, "1%"), (20, "20%"), (20, "5%")]
    ]
    for client in [modest, *others]:
        submit(client, 30, us=200)
    assert all(finishes(client, 30) for client in others)
    assert is_held(modest)
