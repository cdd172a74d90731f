#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <optional>
#include <string>
#include <utility>

#include "shm/table/membership.hpp"
#include "shm/table/watch.hpp"
#include "support/log.hpp"

namespace deft::scheduler {

/// Looks at the other tables in the folder: those of other GPUs, and those of other releases of Deft.
class Neighbours {
public:
    Neighbours(const shm::Membership& membership, std::string dir, std::string uuid)
        : membership_(membership), dir_(std::move(dir)), uuid_(std::move(uuid)) {}

    /// For the planner's thread, ten times a second.
    void check(std::chrono::nanoseconds now);

    /// On any GPU, as of the last look while it could be held. Relaxed: it only decides what is marked.
    [[nodiscard]] bool job_has_other_members() const { return has_others_.load(std::memory_order_relaxed); }

    /// The other members of its job: those on this GPU, and on every GPU where one has had collectives. It
    /// takes no lock.
    [[nodiscard]] shm::JobSample peers(std::chrono::nanoseconds now) const;

private:
    struct Watched {
        std::string uuid;
        shm::TableWatch table;
    };

    void warn_of_other_releases();
    shm::JobSample look_at_other_gpus(std::chrono::nanoseconds now);
    [[nodiscard]] std::uint64_t job() const {
        return membership_.control().job.load(std::memory_order_relaxed);
    }

    const shm::Membership& membership_;
    std::string dir_;
    std::string uuid_;
    std::chrono::nanoseconds next_look_{0};
    WarnOnce warn_;
    std::atomic<bool> has_others_{false};

    /// None is ever dropped, since the watchdog may be reading it.
    std::array<std::optional<Watched>, 32> watched_;
    std::atomic<std::size_t> watched_count_{0};  ///< Release and acquire, for the entry.
};

}  // namespace deft::scheduler
