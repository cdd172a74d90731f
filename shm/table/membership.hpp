#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "policy/ranking.hpp"
#include "shm/file/clock.hpp"
#include "shm/table/layout.hpp"
#include "shm/table/seat.hpp"
#include "shm/table/table_file.hpp"

namespace deft::shm {

struct Applicant {
    std::string name;
    int priority = 0;
    double min_share = 0;
    Tuning tuning;
    bool rotates = true;  ///< In a crowd, it waits until it is first in line.
};

/// A second view of the page that holds a member's slot, for one CUDA context to register.
struct SlotPage {
    void* address = nullptr;
    std::size_t size = 0;
    std::size_t slot_offset = 0;
};

/// This process's slot in one GPU's table. After joining, every method is lock-free and thread-safe, except
/// that condition(), repair() and move_to() are for one thread. A slot or table that it has given out stays
/// mapped, but may stop being the current one.
class Membership {
public:
    /// Joins, creating the table if need be. Throws std::runtime_error with the cause and the fix.
    Membership(const std::string& dir, std::string_view gpu_uuid, const Applicant& applicant)
        : Membership(take_seat(dir, gpu_uuid), applicant) {}
    Membership(std::unique_ptr<Seat> seat, const Applicant& applicant) {
        move_to(std::move(seat), applicant);
    }

    /// Acquire, for what move_to() has written.
    [[nodiscard]] const Seat& seat() const {
        return *std::atomic_ref(current_).load(std::memory_order_acquire);
    }
    [[nodiscard]] Table& table() const { return *seat().table; }
    [[nodiscard]] std::uint32_t index() const { return seat().index; }
    [[nodiscard]] Slot& slot() const { return seat().slot; }

    /// Whether the header and the own slot still hold what members wrote. Also `overwritten` after leave().
    [[nodiscard]] Condition condition() const;
    /// Writes both afresh. The member is then idle.
    void repair(const Applicant& applicant);
    /// Joins there, idle, and leaves the earlier table, whose gate stays open for good.
    void move_to(std::unique_ptr<Seat> seat, const Applicant& applicant);

    [[nodiscard]] Status status() const { return {slot().status.load()}; }

    /// Relaxed, for the launch path: an old value only moves a point by one launch.
    [[nodiscard]] Gate gate() const { return {slot().gate.load(std::memory_order_relaxed)}; }

    /// Counts a burst, and closes the gates below before it returns, unless the burst is `lenient`.
    void begin_burst(std::chrono::nanoseconds now, bool lenient = false) const;
    /// Closes the gates below for a burst that is expected.
    void reserve(std::chrono::nanoseconds now) const;
    /// Makes a lenient burst hold the others after all.
    void stop_being_lenient() const;
    void turn_idle() const;

    /// The time that each burst has, from now on; zero for none.
    void set_deadline(std::chrono::nanoseconds deadline) const;

    /// Calls `action(slot, status)` for each other member that was heard from within `silence`, until it
    /// returns true. True if it did.
    template <typename Action>
    bool any_other(std::chrono::nanoseconds now, std::chrono::nanoseconds silence, Action action) const {
        const Seat& own = seat();
        const std::uint32_t used = own.table->slots_used();
        for (std::uint32_t index = 0; index < used; ++index) {
            Slot& other = own.table->slots[index];
            const Status status{other.status.load()};
            if (index != own.index && status.member() &&
                policy::heard_within(age(other.heartbeat.load(std::memory_order_relaxed), now), silence) &&
                action(other, status)) {
                return true;
            }
        }
        return false;
    }

    /// Shows that the process runs, and repairs its gate.
    void beat(std::chrono::nanoseconds now) const;

    /// Opens the gate for good and frees the others. The slot stays locked while this object lives, since
    /// queued work may still read its gate.
    void leave() const;

    /// The view is never unmapped. Throws std::system_error.
    [[nodiscard]] SlotPage map_slot_page() const;

    /// True if a process from another PID namespace has joined, which proves that the table is shared.
    [[nodiscard]] bool sees_other_namespace() const;

private:
    void occupy(const Seat& seat, const Applicant& applicant);
    void keep_earlier_gates_open() const;
    void set_activity(std::uint64_t bits, std::uint64_t due_at) const;

    std::unique_ptr<Seat> seats_;
    mutable const Seat* current_ = nullptr;  ///< The first of them. No std::atomic, which cannot be moved.
    std::uint32_t generation_ = 0;
};

}  // namespace deft::shm
