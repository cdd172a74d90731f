#include "scheduler/table_keeper.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "shm/table/parked.hpp"
#include "shm/table/table_file.hpp"
#include "support/log.hpp"

namespace deft::scheduler {
namespace {

using std::chrono::nanoseconds;

/// For the whole process, since one fault often meets the tables of all its GPUs.
constinit WarnOnce warn_of_table;

}  // namespace

std::unique_ptr<shm::LockedSlot> first_slot(const std::string& dir, const std::string& uuid) {
    try {
        return shm::lock_slot(dir, uuid);
    } catch (const std::runtime_error& error) {
        warn_of_table("running without scheduling: {}", error.what());
        return shm::private_slot();
    }
}

TableKeeper::TableKeeper(shm::Membership& membership, WorkTracker& tracker, const std::string& dir,
                         std::string uuid, shm::Applicant applicant)
    : membership_(membership),
      tracker_(tracker),
      folder_(dir),
      uuid_(std::move(uuid)),
      path_(folder_.path() + "/" + shm::table_file_name(uuid_)),
      applicant_(std::move(applicant)) {}

void TableKeeper::check(nanoseconds now) {
    // After a truncation. The slot then reads as overwritten, and is repaired below.
    shm::reattach(&membership_.table(), path_, membership_.locked().file, shm::table_format);
    const shm::Condition condition = remember_settings(now);
    // Only now: a process notes this and then leaves, which looks like damage.
    if (membership_.has_left()) {
        return;
    }
    if (condition == shm::Condition::overwritten) {
        rejoin(nullptr);
        warn_of_table("{} was overwritten while in use; this process has repaired it", path_);
    } else if (condition == shm::Condition::other_version) {
        rejoin(shm::private_slot());
        warn_of_table(
            "running without scheduling: {} was overwritten with a table of another version; remove it",
            path_);
    }
    if (now >= next_look_) {
        // Each try at a full table tests a thousand locks.
        pause_ = follow_file() ? shortest_pause : std::min(2 * pause_, longest_pause);
        next_look_ = now + pause_;
    }
}

shm::Condition TableKeeper::remember_settings(nanoseconds now) {
    const int priority = membership_.status().priority();
    const shm::Tuning tuning = membership_.statistics().tuning.load();
    const shm::Terms terms = membership_.statistics().terms.load();
    const nanoseconds held = shm::waits_of(membership_.control(), now).held();
    // A writer goes from the front, so garbage in those values has reached the status by now.
    std::atomic_thread_fence(std::memory_order_acquire);
    const shm::Condition condition = membership_.condition();
    if (condition == shm::Condition::intact) {
        applicant_.priority = priority;
        applicant_.tuning = tuning;
        applicant_.terms = terms.is_sealed() ? terms : applicant_.terms;
        held_ = held;
    }
    return condition;
}

bool TableKeeper::follow_file() {
    const shm::LockedSlot& present = membership_.locked();
    if (!present.is_private() && !shm::is_gone(path_, present.file)) {
        return true;
    }
    try {
        folder_.require_if_restricted();
        auto slot = shm::lock_slot(folder_.path(), uuid_);
        if (slot->file == present.file) {
            return true;  // It was away for a moment.
        }
        rejoin(std::move(slot));
    } catch (const std::runtime_error& error) {
        if (!present.is_private() && pause_ == shortest_pause) {
            warn_of_table(
                "{} was deleted or replaced while in use, so this process is scheduled only with those "
                "that joined before: {}",
                path_, error.what());
        }
        return false;
    }
    if (present.is_private()) {
        warn_of_table("this process has now joined {}", path_);
    } else {
        warn_of_table(
            "{} was deleted or replaced while in use (`deft setup` keeps logouts from doing that); this "
            "process has joined the new one",
            path_);
    }
    return true;
}

void TableKeeper::rejoin(std::unique_ptr<shm::LockedSlot> slot) {
    const std::lock_guard lock(parked_mutex_);
    tracker_.republish_after([&] {
        if (slot) {
            membership_.move_to(std::move(slot), applicant_);
        } else {
            membership_.repair(applicant_);
        }
        // Tools count on a total that never goes back.
        membership_.control().waited_ns[shm::wait_index(policy::Wait::for_priority)].fetch_add(
            shm::to_word(held_), std::memory_order_relaxed);
    });
    if (parked_) {
        shm::mark_parked(membership_, *parked_);
    }
    rejoins_.fetch_add(1);
    if (membership_.has_left()) {
        membership_.leave();  // It left meanwhile, and this must not undo that.
    }
}

void TableKeeper::set_parked(std::optional<std::uint64_t> needed_bytes) {
    const std::lock_guard lock(parked_mutex_);
    parked_ = needed_bytes;
    if (parked_) {
        shm::mark_parked(membership_, *parked_);
    } else {
        shm::mark_resident(membership_);
    }
}

}  // namespace deft::scheduler
