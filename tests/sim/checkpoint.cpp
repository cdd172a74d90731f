// A process's checkpoint of itself.
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "tests/sim/capacity.hpp"
#include "tests/sim/engine.hpp"
#include "tests/sim/entry.hpp"

namespace deft::sim {
namespace {

void require_state(CUprocessState state) {
    require(driver().process_state != CU_PROCESS_STATE_FAILED, CUDA_ERROR_OPERATING_SYSTEM);
    require(driver().process_state == state, CUDA_ERROR_ILLEGAL_STATE);
}

/// So that other threads' calls, and other processes' restores, can come in between.
void take_time() {
    driver().mutex.unlock();
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    if (std::getenv("SIMCUDA_CHECKPOINT_LOADS") != nullptr) {
        std::fputs("simcuda: about to load a library\n", stderr);
        std::this_thread::sleep_for(std::chrono::milliseconds(200));
        std::thread([] { dlclose(dlopen("libc.so.6", RTLD_NOW)); }).join();
    }
    driver().mutex.lock();
}

void lock() {
    require_state(CU_PROCESS_STATE_RUNNING);
    if (!driver().captures.empty()) {
        die("a checkpoint during a capture");
    }
    for (const Device& device : driver().devices) {
        require(device.engine == nullptr || device.engine->idle(), CUDA_ERROR_NOT_READY);
    }
    driver().process_state = CU_PROCESS_STATE_LOCKED;
}

void checkpoint() {
    require_state(CU_PROCESS_STATE_LOCKED);
    require(std::getenv("SIMCUDA_NO_CHECKPOINT") == nullptr, CUDA_ERROR_NOT_SUPPORTED);
    take_time();
    give_up_all_memory();
    driver().process_state = CU_PROCESS_STATE_CHECKPOINTED;
}

void restore() {
    require_state(CU_PROCESS_STATE_CHECKPOINTED);
    take_time();
    driver().process_state = CU_PROCESS_STATE_FAILED;
    require(std::getenv("SIMCUDA_LOSE_RESTORE") == nullptr, CUDA_ERROR_OUT_OF_MEMORY);
    take_back_all_memory();
    driver().process_state = CU_PROCESS_STATE_LOCKED;
}

}  // namespace

SIM_ENTRY(cuCheckpointProcessLock, 12080, cuCheckpointProcessLock, (int, CUcheckpointLockArgs*), { lock(); })

SIM_ENTRY(cuCheckpointProcessCheckpoint, 12080, cuCheckpointProcessCheckpoint,
          (int, CUcheckpointCheckpointArgs*), { checkpoint(); })

SIM_ENTRY(cuCheckpointProcessRestore, 12080, cuCheckpointProcessRestore, (int, CUcheckpointRestoreArgs*),
          { restore(); })

SIM_ENTRY(cuCheckpointProcessUnlock, 12080, cuCheckpointProcessUnlock, (int, CUcheckpointUnlockArgs*), {
    require_state(CU_PROCESS_STATE_LOCKED);
    driver().process_state = CU_PROCESS_STATE_RUNNING;
})

SIM_ENTRY(cuIpcGetMemHandle, 4010, cuIpcGetMemHandle, (CUipcMemHandle * handle, CUdeviceptr),
          { *handle = {}; })

}  // namespace deft::sim
