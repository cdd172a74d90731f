"""An outranked process makes large copies in pieces, with the same results."""

import pytest
from stage import wait_for_state

MIB = 2**20
SIZE = 20 * MIB + 3  # Three pieces, the last one odd.
INVALID_VALUE = 1


def with_buffers(client, size=SIZE):
    client.do("large_buffers", bytes=size)
    return client


def points_of(client, **arguments):
    before = client.status()["points"]
    client.do("large_copy", **arguments)
    return client.status()["points"] - before


def arrived(client, **arguments):
    client.do("sync", **arguments)
    return client.do("large_output")["equal"]


@pytest.mark.parametrize(("last_form", "stream"), [("dtoh", "default"), ("generic", "side")])
def test_a_copy_over_the_bus_gets_points_inside_and_arrives_whole(stage, last_form, stream):
    client = with_buffers(stage.start())
    points = [points_of(client, form=form, stream=stream) for form in ("htod", "dtod", last_form)]
    assert points == [3, 1, 3]
    assert arrived(client, stream=stream) == SIZE
    assert client.status()["copies"] == 3


def test_a_copy_that_the_driver_refuses_copies_nothing(stage):
    client = with_buffers(stage.start())
    client.do("large_copy", form="htod")
    client.do("large_copy", form="dtod")
    assert client.result_of("large_copy", form="dtoh", excess=64 * MIB) == INVALID_VALUE
    assert arrived(client) == 0


def test_a_captured_copy_stays_one_node(stage):
    client = with_buffers(stage.start())
    client.do("begin_capture", stream="side")
    client.do("large_copy", stream="side")
    assert sum(client.do("end_capture", stream="side", graph="copy")["nodes"].values()) == 1


def test_queued_pieces_are_bounded_so_that_the_host_does_not_block(rig):
    urgent = rig.start(priority="high")
    client = with_buffers(rig.start(priority="low", min_share="0", sync_every=1), 64 * MIB)
    urgent.block()
    assert 200 < points_of(client, count=80) < 300  # Of 640 pieces, each with a gate.
    wait_for_state(client, "held")
    urgent.release()
    client.do("sync")
    assert points_of(client) == 8
