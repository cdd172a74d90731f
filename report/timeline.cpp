#include "report/timeline.hpp"

#include <algorithm>

namespace deft::report {
namespace {

using namespace std::chrono_literals;

/// What a framework takes to get from one call to the next. It counts as part of that call.
constexpr nanoseconds dispatch_time = 50us;
/// After a longer pause, the host's own work is the cause, and not the sync before it.
constexpr nanoseconds long_pause = 1ms;

/// Moves `until` to `end`, and returns how much of [start, end] lay beyond it.
nanoseconds cover(nanoseconds& until, nanoseconds start, nanoseconds end) {
    const nanoseconds added = std::max(end - std::max(until, start), 0ns);
    until = std::max(until, end);
    return added;
}

}  // namespace

nanoseconds Timeline::advance_to(nanoseconds time) {
    const nanoseconds passed = std::max(time - accounted_until_, 0ns);  // Threads report out of order.
    const nanoseconds occupied = std::clamp(occupied_until_ - accounted_until_, 0ns, passed);
    totals_.occupied += occupied;
    accounted_until_ += passed;
    return passed - occupied;
}

nanoseconds Timeline::blame_last_block(nanoseconds idle) {
    const nanoseconds blamed = std::min(idle, lead_lost_);
    totals_.idle[lead_lost_to_] += blamed;
    lead_lost_ -= blamed;
    return idle - blamed;
}

void Timeline::add_call(const Call& call, nanoseconds held) {
    // A process may wake from a hold before the table has counted it.
    const nanoseconds counted_late = std::clamp(held - (call.end - accounted_until_), 0ns, stall_);
    stall_ -= counted_late;
    totals_.idle[stall_part_] -= counted_late;
    totals_.occupied += counted_late;

    nanoseconds pause = advance_to(call.begin);
    if (pause > long_pause) {
        lead_lost_ = 0ns;
    }
    pause = blame_last_block(pause);
    // Before it loads a module, a library such as cuBLAS spends long on its own start.
    const nanoseconds preparing = call.part == Part::start_up ? pause : std::min(pause, dispatch_time);
    totals_.idle[call.part] += preparing;
    totals_.idle[Part::cpu] += pause - preparing;

    const nanoseconds inside = advance_to(call.end);
    // A sync that outlasts the estimates shows that they were short.
    const nanoseconds waited = call.part == Part::syncs && call.blocks ? inside : std::min(inside, held);
    totals_.occupied += waited;
    totals_.held += held;
    const nanoseconds idle =
        call.part == Part::launches ? blame_last_block(inside - waited) : inside - waited;
    totals_.idle[call.part] += idle;
    if (idle > long_pause) {
        stall_ = idle;
        stall_part_ = call.part;
    }

    if (call.blocks && call.end - call.begin > lead_lost_) {
        lead_lost_ = call.end - call.begin;
        lead_lost_to_ = call.part;
    }
}

Timeline::Queue& Timeline::queue_of(StreamId stream) {
    if (constexpr std::size_t many = 1024; queues_.size() >= many && !queues_.contains(stream)) {
        queues_.clear();  // A program may make streams without end.
    }
    return queues_[stream];
}

void Timeline::add_work(StreamId stream, nanoseconds now, nanoseconds duration, bool is_copy) {
    Queue& queue = queue_of(stream);
    const nanoseconds start = std::max(queue.finish, now);
    queue.finish = start + duration;
    work_added_ += duration;
    totals_.all_covered += cover(occupied_until_, start, queue.finish);
    if (is_copy) {
        totals_.copies_summed += duration;
    } else {
        totals_.kernels_summed += duration;
        totals_.kernels_covered += cover(kernels_until_, start, queue.finish);
    }
}

void Timeline::add_late_estimate(StreamId stream, nanoseconds submitted, nanoseconds duration) {
    Queue& queue = queue_of(stream);
    queue.late_finish = std::max(queue.late_finish, submitted) + duration;
    queue.finish = std::max(queue.finish, queue.late_finish);
    occupied_until_ = std::max(occupied_until_, queue.finish);
    work_added_ += duration;
}

void Timeline::still_occupied(nanoseconds now) {
    occupied_until_ = std::max(occupied_until_, now);
}

void Timeline::has_passed(StreamId stream, nanoseconds mark, nanoseconds now) {
    Queue& queue = queue_of(stream);
    const nanoseconds latest = std::max(now, queue.waits_until) + (work_added_ - mark);
    if (queue.finish > latest) {
        queue.finish = latest;
        queue.late_finish = std::min(queue.late_finish, latest);
        shorten_to_queues(now);
    }
}

void Timeline::drain(StreamId stream, nanoseconds now) {
    if (stream == nullptr) {
        queues_.clear();
    } else {
        std::erase_if(queues_,
                      [&](const auto& queue) { return queue.first == stream || queue.second.finish <= now; });
    }
    shorten_to_queues(now);
}

void Timeline::shorten_to_queues(nanoseconds now) {
    occupied_until_ = now;
    for (const auto& [id, queue] : queues_) {
        occupied_until_ = std::max(occupied_until_, queue.finish);
    }
    kernels_until_ = std::min(kernels_until_, occupied_until_);
}

nanoseconds Timeline::finish_of(StreamId stream) const {
    const auto found = queues_.find(stream);
    return found != queues_.end() ? found->second.finish : 0ns;
}

void Timeline::delay(StreamId stream, nanoseconds time) {
    Queue& queue = queue_of(stream);
    queue.finish = std::max(queue.finish, time);
    queue.waits_until = std::max(queue.waits_until, time);
}

}  // namespace deft::report
