#include "policy/grouping.hpp"

#include <algorithm>
#include <utility>

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using Bursts = std::span<const SeenBurst>;

/// The longest gap between a group's bursts.
nanoseconds inner_gap(Bursts group) {
    return std::ranges::max(group.subspan(1), {}, &SeenBurst::gap).gap;
}

bool stands_out(nanoseconds pause, nanoseconds inner) {
    return 4 * pause >= 5 * inner;
}

/// The same work three times over is a loop, as over tokens. The same work again at once is the next request.
bool repeats_its_work(Bursts group) {
    for (std::size_t i = 1; i < group.size(); ++i) {
        if (std::ranges::count(group, group[i].kind, &SeenBurst::kind) > 2 ||
            (group[i].kind == group[i - 1].kind && group[i].gap < 1ms)) {
            return true;
        }
    }
    return false;
}

/// Whether the first burst of each group, and no other, has the same value in this field.
bool marks_first(Bursts groups, std::size_t size, std::uint64_t SeenBurst::*field) {
    for (std::size_t i = 0; i < groups.size(); ++i) {
        if ((groups[i].*field == groups[0].*field) != (i % size == 0)) {
            return false;
        }
    }
    return true;
}

/// `groups` are `group_repeats` times `size` bursts.
std::optional<Pattern> pattern_in(Bursts groups, std::size_t size) {
    const Bursts last = groups.last(size);
    // Most calls end here, which keeps them cheap.
    if (last.front().gap <= inner_gap(last) || repeats_its_work(last) ||
        !std::ranges::equal(groups.subspan(size), groups.first(groups.size() - size), {},
                            &SeenBurst::function, &SeenBurst::function)) {
        return std::nullopt;
    }
    std::array<nanoseconds, group_repeats> inner{};
    std::array<nanoseconds, group_repeats> outer{};
    for (std::size_t i = 0; i < group_repeats; ++i) {
        inner[i] = inner_gap(groups.subspan(i * size, size));
        outer[i] = groups[i * size].gap;
    }
    std::ranges::sort(inner);
    std::ranges::sort(outer);
    // One gap of each sort may be anything, as on a busy host.
    const nanoseconds shortest_inner = inner[1];
    const nanoseconds longest_inner = inner[group_repeats - 2];
    const nanoseconds usual_outer = outer[group_repeats / 2];

    Pattern pattern{size, std::min((longest_inner + usual_outer) / 2, 3 * longest_inner + 10ms)};
    for (const auto field : {&SeenBurst::kind, &SeenBurst::function}) {
        if (marks_first(groups, size, field)) {
            pattern.mark = field;
            pattern.first = groups[0].*field;
        }
    }
    // Random arrivals do either of these a few times in a million.
    const bool gaps_are_apart = outer[1] >= 2 * longest_inner;
    const bool stages_are_steady = pattern.mark != nullptr && 2 * longest_inner <= 3 * shortest_inner &&
                                   stands_out(usual_outer, longest_inner);
    return gaps_are_apart || stages_are_steady ? std::optional(pattern) : std::nullopt;
}

}  // namespace

bool Pattern::fits(Bursts request) const {
    // Slower work shortens the pause of requests that come at a steady rate.
    return request.size() == bursts && may_begin(request.front()) &&
           (mark != nullptr || request.front().gap >= ending_gap ||
            stands_out(request.front().gap, inner_gap(request))) &&
           std::ranges::all_of(request.subspan(1), [this](const auto& burst) { return may_follow(burst); });
}

std::optional<Pattern> find_pattern(Bursts bursts) {
    for (std::size_t size = std::min(largest_group, bursts.size() / group_repeats); size > 1; --size) {
        if (auto pattern = pattern_in(bursts.last(size * group_repeats), size)) {
            return pattern;
        }
    }
    return std::nullopt;
}

Bursts Grouper::latest(std::size_t count) const {
    return Bursts(history_).last(std::min({count, seen_, history_.size()}));
}

bool Grouper::add(const SeenBurst& burst) {
    std::shift_left(history_.begin(), history_.end(), 1);
    history_.back() = burst;
    ++seen_;
    ++open_;
    return open_ >= pattern_.bursts || (open_ == 1 && !pattern_.may_begin(burst));
}

std::size_t Grouper::close() {
    const Bursts request = latest(std::exchange(open_, 0));
    singles_ = request.size() == 1 ? singles_ + 1 : 0;
    if (!learns_ || (pattern_.bursts > 1 && pattern_.fits(request))) {
        misfits_ = 0;
        return 0;
    }
    if (const auto found = find_pattern(latest(seen_))) {
        pattern_ = *found;
        const std::size_t groups = groups_among_singles();
        singles_ = misfits_ = 0;
        return groups;
    }
    // Without a mark, an outdated pattern would join other work. With one, it may be frames that need no
    // second stage.
    if (++misfits_ >= (pattern_.mark != nullptr ? 2 * group_repeats : 3)) {
        pattern_ = {};
    }
    return 0;
}

std::size_t Grouper::groups_among_singles() const {
    const std::size_t size = pattern_.bursts;
    const Bursts singles = latest(singles_);
    std::size_t groups = std::min(group_repeats, singles.size() / size);
    while ((groups + 1) * size <= singles.size() &&
           pattern_.fits(singles.last((groups + 1) * size).first(size))) {
        ++groups;
    }
    return groups;
}

}  // namespace deft::policy
