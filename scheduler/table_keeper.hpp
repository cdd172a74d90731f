#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "scheduler/work_tracker.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// A slot in the GPU's table or, with a warning, a private one.
std::unique_ptr<shm::LockedSlot> first_slot(const std::string& dir, const std::string& uuid);

/// Keeps a process in its GPU's table when that is overwritten, emptied, deleted or replaced, and gets it in
/// once a fault at its start has passed.
class TableKeeper {
public:
    TableKeeper(shm::Membership& membership, WorkTracker& tracker, const std::string& dir, std::string uuid,
                shm::Applicant applicant);

    [[nodiscard]] const std::string& dir() const { return folder_.path(); }
    [[nodiscard]] const std::string& uuid() const { return uuid_; }

    /// For the planner's thread, since the watchdog must never wait for a file system or for stderr.
    void check(std::chrono::nanoseconds now);

    /// Advances each time that the slot has been written afresh. Lock-free.
    [[nodiscard]] unsigned rejoins() const { return rejoins_.load(); }

    /// Marks the process as parked, with the bytes that it needs to go on, or else as resident.
    void set_parked(std::optional<std::uint64_t> needed_bytes);

private:
    static constexpr std::chrono::seconds shortest_pause{1};
    static constexpr std::chrono::seconds longest_pause{8};

    shm::Condition remember_settings(std::chrono::nanoseconds now);
    /// False if the path names a table that this process cannot join.
    bool follow_file();
    /// Moves to the slot, or repairs the present one if it is null.
    void rejoin(std::unique_ptr<shm::LockedSlot> slot);

    shm::Membership& membership_;
    WorkTracker& tracker_;
    shm::Folder folder_;
    std::string uuid_;
    std::string path_;

    // As last seen in an intact slot, with the changes of `deft set`.
    shm::Applicant applicant_;
    std::chrono::nanoseconds held_{0};

    std::mutex parked_mutex_;
    std::optional<std::uint64_t> parked_;

    std::atomic<unsigned> rejoins_{0};
    std::chrono::seconds pause_ = shortest_pause;
    std::chrono::nanoseconds next_look_ = shm::now() + shortest_pause;
};

}  // namespace deft::scheduler
