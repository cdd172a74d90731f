#include "interpose/scheduling/table_keeper.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "interpose/runtime/settings.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/parked.hpp"

namespace deft::scheduling {
namespace {

using std::chrono::nanoseconds;
constexpr auto relaxed = std::memory_order_relaxed;  // See shm/table/layout.hpp.

constexpr std::string_view sync_from_now_on =
    "and uses sync points, which cost more than gates, until it is restarted";

/// A process warns once, since one fault often meets the tables of all its GPUs.
void report(const std::string& message) {
    static constinit std::atomic<bool> warned{false};
    log(warned.exchange(true) ? LogLevel::info : LogLevel::warn, "{}", message);
}

}  // namespace

std::unique_ptr<shm::Seat> first_seat(const std::string& dir, const std::string& uuid) {
    try {
        return shm::take_seat(dir, uuid);
    } catch (const std::runtime_error& error) {
        report(fmt::format("running without scheduling: {}", error.what()));
        return shm::private_seat();
    }
}

TableKeeper::TableKeeper(shm::Membership& membership, Activity& activity, PointPlacer& points,
                         const std::string& dir, std::string uuid, shm::Applicant applicant)
    : membership_(membership),
      activity_(activity),
      points_(points),
      folder_(dir),
      uuid_(std::move(uuid)),
      path_(folder_.path() + "/" + shm::table_file_name(uuid_)),
      applicant_(std::move(applicant)) {
    if (membership_.seat().is_private()) {
        points_.give_up_gates();
    }
}

void TableKeeper::check(nanoseconds now) {
    // After a truncation. The slot then reads as overwritten, and is repaired below.
    shm::reattach(&membership_.table(), path_, membership_.seat().file, shm::table_format);
    const shm::Condition condition = remember_standing(now);
    // Only now: a process sets this and then leaves, which looks like damage.
    if (passing_through.load()) {
        return;
    }
    if (condition == shm::Condition::overwritten) {
        rejoin(nullptr);
        report(fmt::format("{} was overwritten while in use; this process has repaired it, {}", path_,
                           sync_from_now_on));
    } else if (condition == shm::Condition::other_version) {
        rejoin(shm::private_seat());
        report(fmt::format(
            "running without scheduling: {} was overwritten with a table of another version; remove it",
            path_));
    }
    if (now >= next_look_) {
        // Each try at a full table tests a thousand locks.
        pause_ = follow_file() ? shortest_pause : std::min(2 * pause_, longest_pause);
        next_look_ = now + pause_;
    }
}

shm::Condition TableKeeper::remember_standing(nanoseconds now) {
    const shm::Slot& slot = membership_.slot();
    const int priority = membership_.status().priority();
    const shm::Tuning tuning = slot.tuning.load();
    const std::chrono::microseconds deadline(slot.deadline_us.load(relaxed));
    const nanoseconds held = shm::time_held(slot, now);
    // A writer goes from the front, so garbage in those values has reached the status by now.
    std::atomic_thread_fence(std::memory_order_acquire);
    const shm::Condition condition = membership_.condition();
    if (condition == shm::Condition::intact) {
        applicant_.priority = priority;
        applicant_.tuning = tuning;
        deadline_ = deadline;
        held_ = held;
    }
    return condition;
}

bool TableKeeper::follow_file() {
    const shm::Seat& present = membership_.seat();
    if (!present.is_private() && !shm::is_gone(path_, present.file)) {
        return true;
    }
    try {
        folder_.require_if_restricted();
        auto seat = shm::take_seat(folder_.path(), uuid_);
        if (seat->file == present.file) {
            return true;  // It was away for a moment.
        }
        rejoin(std::move(seat));
    } catch (const std::runtime_error& error) {
        if (!present.is_private() && pause_ == shortest_pause) {
            report(fmt::format(
                "{} was deleted or replaced while in use, so this process is scheduled only with those "
                "that joined before: {}",
                path_, error.what()));
        }
        return false;
    }
    report(present.is_private() ? fmt::format("this process has now joined {}, {}", path_, sync_from_now_on)
                                : fmt::format("{} was deleted or replaced while in use (`deft setup` keeps "
                                              "logouts from doing that); this "
                                              "process has joined the new one, {}",
                                              path_, sync_from_now_on));
    return true;
}

void TableKeeper::rejoin(std::unique_ptr<shm::Seat> seat) {
    const std::lock_guard lock(parked_mutex_);
    activity_.republish_after([&] {
        if (seat) {
            membership_.move_to(std::move(seat), applicant_);
        } else {
            membership_.repair(applicant_);
        }
        points_.give_up_gates();
        membership_.set_deadline(deadline_);
        membership_.slot().held_ns.fetch_add(shm::to_word(held_), relaxed);
        // Reports of progress go on from here.
        membership_.slot().work_done_us.store(
            static_cast<std::uint32_t>(activity_.gpu_time() / std::chrono::microseconds(1)), relaxed);
    });
    if (parked_) {
        shm::mark_parked(membership_, *parked_);
    }
    rejoins_.fetch_add(1);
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

}  // namespace deft::scheduling
