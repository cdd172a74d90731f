#include "interpose/scheduling/gpus.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/helper_thread.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "shm/file/container.hpp"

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

void leave_all() {
    for (Gpu* gpu : joined.all()) {
        gpu->member().leave();
    }
}

void start_threads(scheduler::Member& member) {
    using runtime::start_helper_loop;
    // After a fault it goes on leaving, so that a gate which someone else closes late is still opened again.
    start_helper_loop("deft-watchdog", {.round = [&member] { member.watchdog_round(); },
                                        .afterwards =
                                            [&member] {
                                                member.leave();
                                                std::this_thread::sleep_for(policy::heartbeat_interval);
                                            }});
    start_helper_loop("deft-poller", {.round = [&member] { member.poller_round(); },
                                      .last_step = [&member] { member.finish_metering(); }});
    start_helper_loop("deft-planner", {.round = [&member] { member.planner_round(); },
                                       .last_step = [&member] { member.finish_planning(); }});
    if (member.traces()) {
        start_helper_loop("deft-tracer", {.round = [&member] { member.tracer_round(); },
                                          .last_step = [&member] { member.finish_trace(); }});
    }
}

void announce(const shm::Membership& membership, const std::string& uuid, const Options& options) {
    if (membership.locked().is_private()) {
        return;
    }
    log(LogLevel::info, "joined {} in {} with priority {}", uuid, options.dir, options.priority);
    if (options.priority_given && !membership.sees_other_namespace() &&
        shm::private_to_container(options.dir)) {
        joined.warn(
            "{} is private to this container, so DEFT_PRIORITY counts only against processes inside it; "
            "mount "
            "one tmpfs folder of the host at /run/deft in every container that shares the GPU",
            options.dir);
    }
}

Gpu* join(CUdevice device, const Accounts& accounts) {
    const Options& options = settings();
    Gpu* gpu = nullptr;
    std::string uuid;
    try {
        uuid = driver::uuid_of(device);
        gpu = new Gpu(device, uuid, options, accounts);  // Never freed: its threads outlast every hook.
    } catch (const std::runtime_error& error) {
        joined.warn("running without scheduling: {}", error.what());
        return nullptr;
    }
    try {
        gpu->member().prepare();
        start_threads(gpu->member());
    } catch (const std::exception&) {
        gpu->member().leave();  // There may be no watchdog to do it.
        throw;
    }
    const std::size_t count = joined.count.load();
    joined.gpus[count] = gpu;
    joined.count.store(count + 1, std::memory_order_release);
    announce(gpu->member().membership(), uuid, options);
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
    if (joined.tries == 1) {
        begin_scheduling(leave_all);
    }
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
