// The tests that load the CUDA driver. Each runs in a process of its own, which ends without cleaning up.
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <thread>

#include "cli/doctor/checks.hpp"
#include "cli/doctor/probe.hpp"
#include "config/launch_queues.hpp"
#include "shm/reservations/ledger.hpp"
#include "support/file.hpp"
#include "support/uuid_text.hpp"

namespace deft::cli::doctor {
namespace {

using namespace std::chrono_literals;

struct DriverError : std::runtime_error {
    DriverError(const std::string& message, CUresult code) : std::runtime_error(message), result(code) {}

    CUresult result;
};

void* driver_symbol(const char* name) {
    static void* const library = dlopen("libcuda.so.1", RTLD_LAZY);
    if (library == nullptr) {
        throw DriverError(dlerror(), CUDA_ERROR_FILE_NOT_FOUND);
    }
    void* const symbol = dlsym(library, name);
    if (symbol == nullptr) {
        throw DriverError(fmt::format("the driver has no {}", name), CUDA_ERROR_NOT_FOUND);
    }
    return symbol;
}

template <typename Function, typename... Args>
void call(const char* name, Args... args) {
    if (const CUresult result = reinterpret_cast<Function>(driver_symbol(name))(args...);
        result != CUDA_SUCCESS) {
        const char* text = nullptr;
        reinterpret_cast<decltype(&cuGetErrorName)>(driver_symbol("cuGetErrorName"))(result, &text);
        throw DriverError(
            fmt::format("{} failed with {}", name, text != nullptr ? text : std::to_string(result)), result);
    }
}

#define DEFT_CALL(symbol, ...) call<decltype(&symbol)>(#symbol, __VA_ARGS__)

const char* fix_for(CUresult result) {
    switch (result) {
        case CUDA_ERROR_FILE_NOT_FOUND:
            return "install NVIDIA's driver; give a container the GPU, as with docker run --gpus all";
        case CUDA_ERROR_STUB_LIBRARY:
            return "take CUDA's stubs folder out of LD_LIBRARY_PATH";
        case CUDA_ERROR_NO_DEVICE:
            return "check CUDA_VISIBLE_DEVICES, and that this user may open /dev/nvidia*";
        case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
            return "reboot, so that the kernel module matches the upgraded library";
        default:
            return "see whether nvidia-smi works, and what dmesg says";
    }
}

int device_count() {
    int count = 0;
    DEFT_CALL(cuInit, 0U);
    DEFT_CALL(cuDeviceGetCount, &count);
    return count;
}

DeviceKey key_of_device(CUdevice device) {
    CUuuid uuid{};
    DEFT_CALL(cuDeviceGetUuid_v2, &uuid, device);
    return key_of(uuid_text(uuid.bytes));
}

/// The test makes a context, which has no place on a device that someone has alone.
std::optional<CUdevice> shared_device(const std::string& dir) {
    const policy::Claims claims = shm::read_claims(dir);
    for (CUdevice device = 0, count = device_count(); device < count; ++device) {
        const DeviceKey key = key_of_device(device);
        if (std::ranges::none_of(claims.holders, [&](const auto& claim) {
                return claim.need.exclusive && claim.covers(key);
            })) {
            return device;
        }
    }
    return std::nullopt;
}

struct Words {
    std::atomic<std::uint32_t> gate;
    std::atomic<std::uint32_t> passed;
};

/// On the table's file system, which decides whether the GPU can map it.
Words& map_words(const std::filesystem::path& folder, std::size_t size) {
    std::string path = folder / "deft-doctor.XXXXXX";
    const int fd = mkostemp(path.data(), O_CLOEXEC);
    if (fd < 0 || unlink(path.c_str()) != 0) {
        throw std::runtime_error(
            fmt::format("cannot write in {}: {}", folder.native(), std::strerror(errno)));
    }
    if (const int error = posix_fallocate(fd, 0, static_cast<off_t>(size)); error != 0) {
        throw SystemFault(error);
    }
    void* const page = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED) {
        throw SystemFault();
    }
    return *static_cast<Words*>(page);
}

/// Empty if a closed gate holds a stream, and an open one lets it go. Throws DriverError.
std::string gate_fault(Words& words, std::size_t size) {
    CUdeviceptr address = 0;
    CUstream stream = nullptr;
    DEFT_CALL(cuMemHostRegister_v2, &words, size, unsigned{CU_MEMHOSTREGISTER_DEVICEMAP});
    DEFT_CALL(cuMemHostGetDevicePointer_v2, &address, &words, 0U);
    DEFT_CALL(cuStreamCreate, &stream, unsigned{CU_STREAM_NON_BLOCKING});
    std::array<CUstreamBatchMemOpParams, 2> steps{};
    steps[0].waitValue = {
        CU_STREAM_MEM_OP_WAIT_VALUE_32, address + offsetof(Words, gate), {1}, CU_STREAM_WAIT_VALUE_AND, 0};
    steps[1].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, address + offsetof(Words, passed), {1}, 0, 0};
    DEFT_CALL(cuStreamBatchMemOp_v2, stream, unsigned{steps.size()}, steps.data(), 0U);

    std::this_thread::sleep_for(100ms);
    const bool held = words.passed == 0;
    words.gate = 1;
    for (auto waited = 0ms; words.passed == 0 && waited < 10s; ++waited) {
        std::this_thread::sleep_for(1ms);
    }
    if (!held) {
        return "a stream ran through a closed gate";
    }
    return words.passed == 0 ? "a stream stayed at an open gate" : "";
}

}  // namespace

Finding probe_driver() {
    try {
        int version = 0;
        const int count = device_count();
        DEFT_CALL(cuDriverGetVersion, &version);
        const std::string detail = fmt::format("CUDA {}.{}, with {} device{}", version / 1000,
                                               version % 1000 / 10, count, count == 1 ? "" : "s");
        if (version < 12030) {
            return {"", version < 12000 ? Verdict::failed : Verdict::warning, detail,
                    "upgrade the driver: Deft needs CUDA 12, and 12.3 to preempt inside graphs"};
        }
        return {"", Verdict::ok, detail};
    } catch (const DriverError& error) {
        return {"", Verdict::failed, error.what(), fix_for(error.result)};
    }
}

Finding probe_gates(const std::string& dir) {
    const auto size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    Words* words = nullptr;
    try {
        const auto device = shared_device(dir);
        if (!device) {
            return {"", Verdict::skipped, "each device is reserved exclusively"};
        }
        int mps = 0;
        DEFT_CALL(cuDeviceGetAttribute, &mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, *device);
        if (mps != 0) {
            return {"", Verdict::skipped, "under MPS, Deft uses sync points"};
        }
        int version = 0;
        DEFT_CALL(cuDriverGetVersion, &version);
        if (const char* obstacle = obstacle_to_longer_queues(version)) {
            return finding_from(
                "", Verdict::warning,
                fmt::format("Deft will use sync points, which cost more, since the driver's launch queues "
                            "have no room to spare: {}",
                            obstacle),
                "DEFT_MODE=gate uses gates anyway, which halves the launches that can be queued");
        }
        words = &map_words(existing_part(dir), size);
        CUcontext context = nullptr;
        DEFT_CALL(cuDevicePrimaryCtxRetain, &context, *device);
        DEFT_CALL(cuCtxSetCurrent, context);
    } catch (const std::runtime_error& error) {
        return {"", Verdict::skipped, error.what()};
    }
    try {
        const std::string fault = gate_fault(*words, size);
        return fault.empty()
                   ? Finding{"", Verdict::ok, "a closed gate holds a stream, and an open one lets it go"}
                   : Finding{"", Verdict::failed, fault, "set DEFT_MODE=sync"};
    } catch (const DriverError& error) {
        return {"", Verdict::warning,
                fmt::format("{}, so Deft will use sync points, which cost more", error.what()),
                "gates need DEFT_DIR on tmpfs, such as /dev/shm, and a driver with stream memory operations"};
    }
}

}  // namespace deft::cli::doctor
