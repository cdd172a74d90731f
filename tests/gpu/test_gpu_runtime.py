import pytest
from scenarios import RUNTIMES

# launches.cu: ten rounds of two kinds of launch, on the default stream, a side stream and another thread.
LAUNCHES = 10 * 2 * 3


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_launch_through_the_runtime_is_counted(runtime_runs, show, runtime):
    ran, status = runtime_runs[runtime].result()
    show(f"{runtime} cudart: {ran} kernels ran, Deft {status['launches']} launches")
    assert status["launches"] == ran == LAUNCHES


def test_every_kind_of_update_reaches_a_gated_graph(runtime_runs):
    wrong, status = runtime_runs["graph updates"].result()
    assert wrong == ["", ""]
    assert (status["graph_launches"], status["gated_graph_launches"], status["graph_limit"]) == (10, 10, None)
