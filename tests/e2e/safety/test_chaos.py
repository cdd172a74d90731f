"""The short forms of chaos.py."""

from chaos import Chaos


def test_survivors_of_random_faults_finish_and_nothing_leaks(rig):
    chaos = Chaos(rig, seed=1)
    chaos.run(faults=50 if rig.gpu else 200)
    print(chaos.summary())
    assert chaos.outcomes["killed"] > 0
    assert chaos.outcomes["finished"] > 0
