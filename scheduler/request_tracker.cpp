#include "scheduler/request_tracker.hpp"

#include <algorithm>
#include <utility>

#include "scheduler/marked_ranges.hpp"
#include "shm/table/gates.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using predictor::Request;
using std::chrono::nanoseconds;

std::optional<policy::Pattern> fixed_pattern(const RequestRule& rule) {
    switch (rule.kind) {
        case RequestRule::Kind::automatic:
            return std::nullopt;
        case RequestRule::Kind::burst:
            return policy::Pattern{};
        default:
            return policy::Pattern{SIZE_MAX, rule.kind == RequestRule::Kind::gap ? rule.gap : policy::never};
    }
}

/// The slot of the most urgent other process that is known to have had work during the request.
std::optional<std::uint32_t> slot_in_the_way(const shm::Membership& membership, const Request& request) {
    std::optional<std::uint32_t> found = request.beside;
    int highest = -1;
    membership.for_each_other(
        shm::now(), policy::stopped_after, [&](const shm::Slot& slot, shm::Status other) {
            const nanoseconds since =
                shm::stored_time(slot.control.burst_since.load(std::memory_order_relaxed));
            const bool overlaps =
                since < request.end() && (since >= request.start || other.is(shm::Status::in_burst));
            if ((overlaps || slot.index == request.beside) && !other.is(shm::Status::paused) &&
                other.priority() > highest) {
                highest = other.priority();
                found = slot.index;
            }
        });
    return found;
}

}  // namespace

RequestTracker::RequestTracker(const shm::Membership& membership, const RequestRule& rule)
    : membership_(membership), kind_(rule.kind), grouper_(fixed_pattern(rule)) {}

bool RequestTracker::separates(nanoseconds gap) const {
    return (kind_ == RequestRule::Kind::gap && gap >= grouper_.pattern().ending_gap) ||
           (kind_ == RequestRule::Kind::nvtx && marked_ranges.current() != range_);
}

nanoseconds RequestTracker::burst_begins(nanoseconds now) {
    refresh(now);
    range_ = marked_ranges.current();
    return open_ ? open_->start : now;
}

void RequestTracker::work_runs_out() {
    // The burst may have begun with a copy just before the range.
    range_ = range_ != 0 ? range_ : marked_ranges.current();
}

void RequestTracker::burst_ends(const predictor::Burst& burst, std::uint64_t function) {
    if (kind_ == RequestRule::Kind::nvtx && range_ == 0) {
        return;
    }
    const policy::SeenBurst seen{burst.start - std::exchange(last_end_, burst.end()), function, burst.kind};
    if (!grouper_.pattern().may_follow(seen)) {
        close();
    }
    open_ = open_ ? predictor::joined(*open_, burst) : burst;
    if (grouper_.add(seen)) {
        close();
    }
}

nanoseconds RequestTracker::refresh(nanoseconds now) {
    if (open_ && (separates(0ns) || now - last_end_ >= grouper_.pattern().ending_gap)) {
        close();
    }
    if (!open_) {
        return policy::never;
    }
    // Nothing tells of the end of a range.
    return kind_ == RequestRule::Kind::nvtx ? now + std::clamp<nanoseconds>((now - last_end_) / 2, 1ms, 100ms)
                                            : last_end_ + grouper_.pattern().ending_gap;
}

void RequestTracker::judge(Request& request) {
    request.missed_deadline = miss_rule_.missed(request) ? miss_rule_.deadline : 0ns;
    if (request.missed()) {
        ++misses_;
        request.beside = slot_in_the_way(membership_, request);
        totals_.worst_miss = request.length > totals_.worst_miss.length ? request : totals_.worst_miss;
    }
}

void RequestTracker::close() {
    if (!open_) {
        return;
    }
    Request request = *open_;
    open_.reset();
    ++requests_;
    judge(request);
    log(request);
    shm::Statistics& statistics = membership_.statistics();
    statistics.request_lengths.add(request.length);
    if (shm::RequestLog* shared = membership_.table().request_log(membership_.index())) {
        shared->add({request.start, request.length, request.busy(), request.gpu_time, request.waited,
                     request.bursts, request.missed()});
    }
    totals_.requests = std::max(totals_.requests, requests_);
    if (const std::size_t groups = grouper_.close(); groups > 0) {
        regroup(groups);
    }
    totals_.misses = std::max(totals_.misses, misses_);
    statistics.requests.store(totals_.requests, std::memory_order_relaxed);
}

void RequestTracker::regroup(std::size_t groups) {
    const std::size_t size = grouper_.pattern().bursts;
    first_valid_ = logged_;
    requests_ -= groups * (size - 1);
    // The new entries overwrite none that is still to be read: the grouper remembers far fewer than the log.
    for (std::uint64_t first = first_valid_ - groups * size; first < first_valid_; first += size) {
        Request request = log_[first % log_.size()];
        std::uint64_t counted = request.missed() ? 1 : 0;
        for (std::uint64_t index = first + 1; index < first + size; ++index) {
            request = predictor::joined(request, log_[index % log_.size()]);
            counted += log_[index % log_.size()].missed() ? 1 : 0;
        }
        misses_ -= counted;
        judge(request);
        request.missed_deadline = counted == 0 ? request.missed_deadline : 0ns;  // The log has that miss.
        log(request);
    }
}

void RequestTracker::copy_log(std::size_t most, std::vector<Request>& out) const {
    const auto count = std::min<std::uint64_t>({most, log_.size(), logged_ - first_valid_});
    for (std::uint64_t index = logged_ - count; index < logged_; ++index) {
        out.push_back(log_[index % log_.size()]);
    }
}

}  // namespace deft::scheduler
