"""The simulated device has one memory, on which the tests of quotas, reservations and swapping rely."""

import signal
from concurrent.futures import ThreadPoolExecutor

import cuda_names as cuda
import pytest
from harness import CudaError, wait_until
from placing import gpus

pytestmark = pytest.mark.sim_only
MIB = 1 << 20


@pytest.fixture(autouse=True)
def small_device(rig):
    rig.env |= {"SIMCUDA_MEMORY_MIB": "1000", "SIMNVML_PROCESS_MIB": "100"}


def free_mib(rig):
    return gpus(rig)["devices"][0]["memory_free_bytes"] // MIB


def test_processes_and_nvml_share_it_and_death_frees_it(rig):
    first, second = rig.start(deft=False), rig.start(deft=False)
    first.do("take", bytes=750 * MIB)
    assert free_mib(rig) == round(second.do("memory_info")["free"] / MIB) == 50
    assert second.result_of("take", bytes=52 * MIB) == cuda.OUT_OF_MEMORY
    with pytest.raises(CudaError) as error:
        rig.start(deft=False)
    assert error.value.code == cuda.OUT_OF_MEMORY
    first.signal(signal.SIGKILL)
    wait_until(lambda: free_mib(rig) == 900)
    second.do("take", bytes=900 * MIB)


def test_racing_processes_fill_it_exactly(rig):
    clients = [rig.start(deft=False) for _ in range(4)]
    with ThreadPoolExecutor() as pool:
        taken = pool.map(lambda client: client.do("take_all", bytes=4 * MIB, most=200)["ids"], clients)
    assert sum(map(len, taken)) == 600 // 4
