import re

import pytest
from scenarios import MODELS, ROLES, WAYS

DEFT_ROLES = [role for role in ROLES if role != "plain"]
BACKGROUND_ROLES = ["gate", "sync"]


def observed(torch_runs, role, *command):
    """A failure later in the same process does not spoil what came before it."""
    future, observations = torch_runs[role]
    error = future.exception()
    if command not in observations:
        raise error
    return observations[command]


def increase(observation, counter):
    return observation["after"][counter] - observation["before"][counter]


@pytest.mark.parametrize("role", DEFT_ROLES)
@pytest.mark.parametrize("model", MODELS)
def test_the_launch_count_equals_the_profilers(torch_runs, show, model, role):
    profile = observed(torch_runs, role, "profile", model)
    launches = increase(profile, "launches")
    show(f"{model}, {role}: profiler {profile['kernels']} kernels, Deft {launches} launches")
    assert launches == profile["kernels"] > 0


@pytest.mark.parametrize("role", DEFT_ROLES)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("model", MODELS)
def test_outputs_are_bit_identical(torch_runs, model, way, role):
    plain, deft = (observed(torch_runs, each, "outputs", model, way) for each in ("plain", role))
    assert plain["meaningful"]
    assert deft["digests"] == plain["digests"]
    assert increase(deft, "graph_launches") == (len(deft["digests"]) if way == "graph" else 0)
    assert (increase(deft, "gated_graph_launches") > 0) == ((way, role) == ("graph", "gate"))
    assert (increase(deft, "points") > 0) == (role in BACKGROUND_ROLES)


@pytest.mark.parametrize("role", BACKGROUND_ROLES)
def test_the_background_was_held_in_the_mode_it_asked_for(torch_runs, show, role):
    status = observed(torch_runs, role, "outputs", MODELS[-1], WAYS[-1])["after"]
    show(f"{role}: {status['points']} points in {status['launches']} launches")
    assert status["mode"] == role
    assert status["held_seconds"] > 0


@pytest.mark.parametrize("role", ROLES)
def test_the_process_runs_to_its_end(torch_runs, role):
    future, _ = torch_runs[role]
    assert future.exception() is None


def test_the_examples_run_side_by_side(example_runs):
    urgent, background = example_runs.result()
    assert (urgent.returncode, background.returncode) == (0, 0), urgent.stderr + background.stderr
    assert re.fullmatch(r"p50 [\d.]+ ms, p99 [\d.]+ ms\n", urgent.stdout)
    assert re.fullmatch(r"[1-9]\d* images/s\n", background.stdout)
