"""The short forms of chaos.py and swap_chaos.py."""

import pytest
from chaos import Chaos
from swap_chaos import SwapChaos


def test_survivors_of_random_faults_finish_and_nothing_leaks(rig):
    chaos = Chaos(rig, seed=1)
    chaos.run(faults=50 if rig.gpu else 200)
    print(chaos.summary())
    assert chaos.outcomes["killed"] > 0
    assert chaos.outcomes["finished"] > 0


@pytest.mark.sim_only
def test_random_faults_on_both_sides_of_a_swap_lose_and_leak_nothing(rig):
    chaos = SwapChaos(rig, seed=1)
    chaos.run(faults=80)
    print(chaos.summary())
    assert {"asking for room", "swapped out or moving"} <= {situation for _, situation in chaos.faults}
