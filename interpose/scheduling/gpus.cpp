#include "interpose/scheduling/gpus.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <stdexcept>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/members.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::scheduling {
namespace {

constexpr std::size_t most_gpus = 128;

/// It has no destructor, since hooks run after destructors too.
struct Joined {
    std::array<Gpu*, most_gpus> gpus{};
    std::atomic<std::size_t> count{0};  ///< Release and acquire, for the pointer and the object behind it.

    std::mutex mutex;  ///< For joining.
    std::array<CUdevice, most_gpus> tried{};
    std::size_t tries = 0;
    WarnOnce warn;

    [[nodiscard]] std::span<Gpu* const> all() const {
        return {gpus.data(), count.load(std::memory_order_acquire)};
    }
};

constinit Joined joined;

Gpu* join(CUdevice device, const Accounts& accounts) {
    scheduler::GpuDescription description{{},
                                          driver::model_of(device),
                                          device,
                                          driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_MPS_ENABLED) != 0};
    try {
        description.uuid = driver::uuid_of(device);
    } catch (const std::runtime_error& error) {
        joined.warn("running without scheduling: {}", error.what());
        return nullptr;
    }
    Gpu* gpu = nullptr;
    runtime::join(description, accounts, runtime::Interface::cuda, [&](scheduler::Member& member) -> Gpu& {
        return *(gpu = new Gpu(device, member, description.runs_beside));
    });
    if (gpu != nullptr) {
        const std::size_t count = joined.count.load();
        joined.gpus[count] = gpu;
        joined.count.store(count + 1, std::memory_order_release);
    }
    return gpu;
}

}  // namespace

Gpu* find_or_join(CUdevice device) {
    if (Gpu* gpu = find_gpu(device)) {
        return gpu;
    }
    const Accounts accounts(settings());
    const std::lock_guard lock(joined.mutex);
    const std::span tried = std::span(joined.tried).first(joined.tries);
    if (std::ranges::find(tried, device) != tried.end() || joined.tries == most_gpus) {
        return find_gpu(device);
    }
    joined.tried[joined.tries++] = device;
    return join(device, accounts);
}

Context* adopt(CUcontext handle) {
    const auto context = passing_through() ? std::nullopt : contexts::find(handle);
    if (!context) {
        return nullptr;
    }
    Gpu* gpu = find_or_join(context->device);
    return gpu != nullptr ? gpu->contexts().adopt(*context) : nullptr;
}

std::span<Gpu* const> gpus() {
    return passing_through() ? std::span<Gpu* const>{} : joined.all();
}

Gpu* find_gpu(CUdevice device) {
    const std::span all = gpus();
    const auto found = std::ranges::find(all, device, &Gpu::device);
    return found != all.end() ? *found : nullptr;
}

}  // namespace deft::scheduling
