#include "interpose/runtime/members.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

#include "interpose/runtime/helper_thread.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "shm/file/container.hpp"

namespace deft::runtime {
namespace {

using scheduler::Backend;
using scheduler::Progress;

constexpr std::size_t interface_count = 2;

/// A member, to which all its back ends look like one. Never destroyed: its threads outlast every hook.
class JoinedGpu final : Backend {
public:
    JoinedGpu(const scheduler::GpuDescription& gpu, const Accounts& accounts, JoinedGpu* older)
        : uuid(gpu.uuid), member(gpu, settings(), accounts, *this), next(older) {}

    const std::string uuid;
    scheduler::Member member;
    std::array<std::atomic<Backend*>, interface_count> backends{};  ///< By Interface.
    JoinedGpu* const next;

private:
    template <typename Action>
    void for_each(const Action& action) const {
        for (Backend* backend : backends) {
            if (backend != nullptr) {
                action(*backend);
            }
        }
    }

    Progress progress() override {
        Progress all = Progress::finished;
        for_each([&all](Backend& backend) { all = std::min(all, backend.progress()); });
        return all;
    }
    void collect_timings() override {
        for_each([](Backend& backend) { backend.collect_timings(); });
    }
    void switch_in() override {
        for_each([](Backend& backend) { backend.switch_in(); });
    }
    /// The plan is for the dearer kind.
    predictor::PointKind use_mode(Mode mode) override {
        bool syncs = false;
        for_each(
            [&](Backend& backend) { syncs = backend.use_mode(mode) == predictor::PointKind::sync || syncs; });
        return syncs ? predictor::PointKind::sync : predictor::PointKind::gate;
    }
    bool follow_slot() override {
        bool done = true;
        for_each([&done](Backend& backend) { done = backend.follow_slot() && done; });
        return done;
    }
    /// They share one count.
    [[nodiscard]] std::optional<std::uint64_t> allocated_bytes() const override {
        std::optional<std::uint64_t> bytes;
        for_each([&bytes](const Backend& backend) { bytes = std::max(bytes, backend.allocated_bytes()); });
        return bytes;
    }
};

/// It has no destructor, since hooks run after destructors too.
struct Joined {
    std::atomic<JoinedGpu*> newest{nullptr};

    std::mutex mutex;  ///< For joining.
    std::array<bool, interface_count> started{};
    WarnOnce warn;
};

constinit Joined joined;

void leave_all() {
    for (JoinedGpu* gpu = joined.newest.load(); gpu != nullptr; gpu = gpu->next) {
        gpu->member.leave();
    }
}

void start_threads(scheduler::Member& member) {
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

}  // namespace

void join(const scheduler::GpuDescription& gpu, const Accounts& accounts, Interface interface,
          const MakeBackend& make) {
    const auto index = static_cast<std::size_t>(interface);
    const std::lock_guard lock(joined.mutex);
    if (!std::exchange(joined.started[index], true)) {
        begin_scheduling(leave_all);
    }
    for (JoinedGpu* known = joined.newest.load(); known != nullptr; known = known->next) {
        if (known->uuid == gpu.uuid && known->backends[index].load() == nullptr) {
            Backend& backend = make(known->member);
            backend.use_mode(settings().mode);
            known->backends[index].store(&backend);
            return;
        }
    }
    JoinedGpu* made = nullptr;
    try {
        made = new JoinedGpu(gpu, accounts, joined.newest.load());
    } catch (const std::runtime_error& error) {
        joined.warn("running without scheduling: {}", error.what());
        return;
    }
    try {
        made->backends[index].store(&make(made->member));
        made->member.prepare();
        start_threads(made->member);
    } catch (const std::exception&) {
        made->member.leave();  // There may be no watchdog to do it.
        throw;
    }
    joined.newest.store(made);
    announce(made->member.membership(), gpu.uuid, settings());
}

}  // namespace deft::runtime
