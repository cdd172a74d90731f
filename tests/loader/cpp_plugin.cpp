// A C++ plugin that a C program loads late, as Python loads PyTorch. It brings its own C++ runtime, and
// unwinds through a launch.
#include <cuda.h>
#include <pthread.h>

#include <cstdio>
#include <stdexcept>
#include <thread>

#include "tests/loader/mock_driver.h"

namespace {

CUresult launch(void (*inside_driver)()) {
    struct Guard {
        ~Guard() { std::puts("destructor ran"); }
    } const guard;
    mock_during_launch = inside_driver;
    return cuLaunchKernel(nullptr, 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
}

}  // namespace

extern "C" int throw_in_launch() {
    try {
        launch([] { throw std::runtime_error("caught"); });
    } catch (const std::runtime_error& error) {
        std::puts(error.what());
    }
    return launch(nullptr);
}

extern "C" int exit_thread_in_launch() {
    std::thread([] { launch([] { pthread_exit(nullptr); }); }).join();
    return launch(nullptr);
}
