#include "policy/late_closing.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

// A longer gap between two launches is more likely a hiccup of the host than something to count on.
constexpr nanoseconds longest_gap = 1ms;

}  // namespace

void LateClosing::begin(std::uint64_t first) {
    // Several stretches of one request may begin alike, so the two before count too, with their sizes.
    constexpr std::uint64_t odd = 0x9e37'79b9'7f4a'7c15;
    const std::uint64_t previous = std::exchange(first_, first) * odd + std::bit_width(launches_);
    key_ = ((std::exchange(previous_, previous) * odd + previous) * odd + first) * odd | 1U;
    auto* const found = std::ranges::find(kinds_, key_, &Kind::key);
    kind_ = found != kinds_.end() ? found : nullptr;
    in_stretch_ = true;
    launches_ = untimed_ = 0;
    idle_ = 0ns;
    // Opening for less than two switches would give the others nothing.
    open_ =
        kind_ != nullptr && kind_->idle_left.at(0) > company_.long_delay + kind_->margin + 2 * switch_time;
    began_open_ = open_;
}

LateClosing::Backlogs LateClosing::backlogs_at(nanoseconds now) const {
    const nanoseconds elapsed = std::max(now - backlogs_.at, 0ns);
    const std::chrono::duration<double, std::nano> round =
        company_.count * (slice + switch_time) + switch_time;
    const auto less = [](nanoseconds backlog, auto served) {
        return std::max(backlog - std::chrono::duration_cast<nanoseconds>(served), 0ns);
    };
    return {now, less(backlogs_.alone, elapsed),
            less(backlogs_.since_slice, backlogs_.since_slice * std::min(elapsed / round, 1.0)),
            less(backlogs_.fair_share, elapsed * (slice / (round + slice)))};
}

nanoseconds LateClosing::backlog(nanoseconds now) const {
    const Backlogs left = backlogs_at(now);
    return std::max(left.since_slice, left.fair_share);
}

void LateClosing::launch(nanoseconds now, nanoseconds cost, Known known) {
    if (launches_ > 0) {
        idle_ += std::clamp(now - backlogs_.at - backlogs_.alone, 0ns, longest_gap);
    }
    backlogs_ = backlogs_at(now);
    backlogs_.alone += cost;
    backlogs_.since_slice += cost;
    backlogs_.fair_share += cost;

    const std::uint64_t launch = launches_++;
    idle_before_.add(launch, idle_);
    // Some shapes change with every token. If most do, this is another problem, perhaps a much larger one.
    untimed_ += known != Known::shape ? 1 : 0;
    const bool familiar = known != Known::nothing && untimed_ <= 8 + launches_ / 2;
    open_ =
        open_ && familiar && kind_->idle_left.at(launch) > backlog(now) + company_.long_delay + kind_->margin;
}

void LateClosing::end(nanoseconds now) {
    if (!std::exchange(in_stretch_, false)) {
        return;
    }
    open_ = false;
    ended_at_ = now;
    if (kind_ == nullptr && idle_ > 3 * switch_time) {
        kind_ = &*std::ranges::min_element(kinds_, {}, &Kind::used_at);
        *kind_ = {.key = key_, .idle_left = {}};
    }
    if (kind_ != nullptr && launches_ > 0) {
        kind_->used_at = ++stretches_;
        kind_->idle_left.learn_time_left(idle_before_, idle_);
        kind_->margin -= kind_->margin / 16;
    }
}

void LateClosing::work_runs_out(nanoseconds now) {
    // This corrects whatever the models miss, such as kernels that take longer than they did when timed.
    const nanoseconds lateness = now - std::max(backlogs_.at + backlogs_.alone, ended_at_);
    if (!in_stretch_ && std::exchange(began_open_, false) && lateness > switch_time) {
        kind_->margin = std::min(kind_->margin + lateness - switch_time, idle_);
    }
    backlogs_ = {.at = backlogs_.at, .alone = std::clamp(now - backlogs_.at, 0ns, backlogs_.alone)};
}

}  // namespace deft::policy
