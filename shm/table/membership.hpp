#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "policy/shares.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/page_view.hpp"
#include "shm/table/locked_slot.hpp"

namespace deft::shm {

/// What a process says of itself when it joins.
struct Applicant {
    std::string name;
    int priority = 0;
    double min_share = 0;
    Tuning tuning{};
    std::string version{};
    std::uint64_t job = 0;
    std::uint64_t account = 0;
    AccountKind account_kind = AccountKind::process;
    std::string account_name{};
    std::uint64_t limited_account = 0;
    Terms terms{};
    bool runs_beside = false;  ///< As in policy::Contender.
};

/// Whatever is stored, the weights are above zero.
policy::Stake stake_of(const Control& control);
double min_share_of(const Control& control);

/// This process's slot in one GPU's table. Every method is lock-free and thread-safe, except that beat() is
/// for one thread, and condition(), repair() and move_to() are for one other. A slot or table that it has
/// given out stays mapped, but may stop being the current one.
class Membership {
public:
    Membership(std::unique_ptr<LockedSlot> slot, const Applicant& applicant) {
        move_to(std::move(slot), applicant);
    }

    /// Acquire, for what move_to() has written.
    [[nodiscard]] const LockedSlot& locked() const { return *current_.load(std::memory_order_acquire); }
    [[nodiscard]] Table& table() const { return *locked().table; }
    [[nodiscard]] std::uint32_t index() const { return locked().slot.index; }
    [[nodiscard]] Control& control() const { return locked().slot.control; }
    [[nodiscard]] Statistics& statistics() const { return locked().slot.statistics; }

    [[nodiscard]] Status status() const { return {control().status.load()}; }
    /// Relaxed, for the launch path: an old value only moves a point by one launch.
    [[nodiscard]] Gate gate() const { return {control().gate.load(std::memory_order_relaxed)}; }

    // After each of these, the caller settles the gates that it concerns.

    /// `flags` are those of Status::has_work and Status::in_burst that hold.
    void publish(const policy::Demand& demand, std::uint64_t flags) const;
    /// True if that changed the flag. Not const in effect, so the result may be ignored.
    bool set_flag(std::uint64_t flag, bool value) const;  // NOLINT(modernize-use-nodiscard)

    /// Calls `action(slot, status)` for each other member that is not parked, and was heard from within
    /// `silence`.
    template <typename Action>
    void for_each_other(std::chrono::nanoseconds now, std::chrono::nanoseconds silence, Action action) const {
        const LockedSlot& own = locked();
        for (std::uint32_t index = 0, used = own.table->slots_used(); index < used; ++index) {
            const Slot other = own.table->slot(index);
            const Status status{other.control.status.load()};
            if (index != own.slot.index && status.is(Status::member) && !status.asleep() &&
                policy::heard_within(age(other.control.heartbeat.load(), now), silence)) {
                action(other, status);
            }
        }
    }

    /// How many other members have work and an open gate.
    [[nodiscard]] unsigned others_running(std::chrono::nanoseconds now) const;
    /// Whether another member has work, or has begun a burst since that time.
    [[nodiscard]] bool others_worked_since(std::chrono::nanoseconds time, std::chrono::nanoseconds now) const;

    /// Shows that the process runs, and settles its gate.
    policy::Verdict beat(std::chrono::nanoseconds now) const;

    /// Opens the gate for good and frees the others. The slot stays locked while this object lives, since
    /// queued work may still read its gate.
    void leave() const;
    [[nodiscard]] bool has_left() const { return left_.load(); }

    /// Whether the header and the own slot still hold what members wrote. Also `overwritten` after leave().
    [[nodiscard]] Condition condition() const;
    /// Writes both afresh. The member is then idle.
    void repair(const Applicant& applicant);
    /// Joins there, idle, and leaves the earlier table, whose gate stays open for good.
    void move_to(std::unique_ptr<LockedSlot> slot, const Applicant& applicant);

    /// For the back end to make reachable from the GPU. Throws std::system_error.
    [[nodiscard]] PageView view_of_gate() const;

    /// True if a process from another PID namespace has joined, which proves that the table is shared.
    [[nodiscard]] bool sees_other_namespace() const;

private:
    void occupy(const LockedSlot& locked, const Applicant& applicant);
    void keep_earlier_gates_open() const;

    std::unique_ptr<LockedSlot> slots_;
    std::atomic<const LockedSlot*> current_{nullptr};  ///< The first of them.
    std::uint32_t generation_ = 0;

    mutable std::atomic<bool> left_{false};
    mutable std::chrono::nanoseconds last_beat_{0};
    /// Someone has put an older copy of the table back. Relaxed: a race delays a repair by one check.
    mutable std::atomic<bool> rolled_back_{false};
};

}  // namespace deft::shm
