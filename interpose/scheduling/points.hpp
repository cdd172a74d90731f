// Preemption points: the places in a stream where its work stops while the process's gate is closed.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string_view>

#include "interpose/scheduling/stream.hpp"
#include "scheduler/member.hpp"
#include "shm/table/gates.hpp"

namespace deft::scheduling {

/// Places one GPU's points, as gates or as sync points. Its state is relaxed: a race moves one point.
class PointPlacer {
public:
    PointPlacer(scheduler::Member& member, bool under_mps) : member_(member), under_mps_(under_mps) {}

    /// The work that a point would come before.
    struct Next {
        std::optional<std::chrono::nanoseconds> duration;
        bool is_graph = false;
        bool is_collective = false;
        scheduler::Mark
            mark{};  ///< For a gate to write once it has been passed. wipe_mark() must follow the work.
    };

    /// Places a point before the stream's next work if one is due, and says whether it did. Without gates
    /// this blocks while the process is held.
    bool before(Stream& stream, const Next& next) {
        const bool had_gates = uses_gates_in(stream.context);  // A sync point may bring them back.
        const bool placed = stream.spacer.point_before(member_.spacing(), next.duration,
                                                       next.is_graph || next.is_collective) &&
                            place(stream, next);
        if (!(had_gates && uses_gates_in(stream.context)) && !member_.membership().gate().open()) {
            shm::wait_at_gate(member_.membership().control());
        }
        return placed;
    }

    static void wipe_mark(const Stream& stream);

    [[nodiscard]] bool uses_gates_in(const Context& context) const {
        return uses_gates_.load(std::memory_order_relaxed) && context.addresses().gate != 0;
    }

    predictor::PointKind use_mode(Mode mode);

    /// For good, whatever the mode.
    void fall_back_to_sync(std::string_view failed_step, CUresult result, std::string_view fix);

private:
    bool place(Stream& stream, const Next& next);
    bool place_gate(Stream& stream, const Next& next);
    void place_sync_point(Stream& stream);
    void try_to_renew_gate(Context& context);
    void use_gates(bool wanted);

    scheduler::Member& member_;
    bool under_mps_;
    std::atomic<bool> gates_work_{true};
    std::atomic<bool> uses_gates_{true};
    bool explained_lack_ = false;  ///< The planner's own.
};

}  // namespace deft::scheduling
