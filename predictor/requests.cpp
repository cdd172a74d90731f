#include "predictor/requests.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "predictor/kernel_profile.hpp"

namespace deft::predictor {
namespace {

using Sighting = std::pair<std::uint64_t, std::size_t>;  // A pair of neighbouring tokens, and its place.

/// How many of the latest intervals between these sightings are about equal.
std::size_t steady_intervals(std::span<const Sighting> seen, std::size_t total) {
    std::size_t shortest = SIZE_MAX;
    std::size_t longest = 0;
    std::size_t steady = 0;
    for (std::size_t i = seen.size() - 1; i > 0; --i, ++steady) {
        const std::size_t interval = seen[i].second - seen[i - 1].second;
        shortest = std::min(shortest, interval);
        longest = std::max(longest, interval);
        const bool overdue = steady == 0 && 2 * (total - seen.back().second) > 3 * interval;
        if (overdue || 2 * longest > 3 * shortest) {
            break;
        }
    }
    return steady;
}

}  // namespace

std::optional<RequestSpan> find_requests(std::span<const std::uint64_t> tokens, std::size_t most_launches) {
    std::vector<Sighting> sightings;
    sightings.reserve(tokens.size());
    for (std::size_t i = 1; i < tokens.size(); ++i) {
        sightings.emplace_back(combine(combine(0, tokens[i - 1]), tokens[i]), i);
    }
    std::sort(sightings.begin(), sightings.end());

    // A layer comes round more often than a request does, so the request is the longest steady interval.
    std::span<const Sighting> anchor;
    std::size_t anchor_interval = 0;
    for (auto first = sightings.begin(); first != sightings.end();) {
        const auto end = std::find_if(first, sightings.end(),
                                      [&](const Sighting& other) { return other.first != first->first; });
        const std::span<const Sighting> seen(first, end);
        if (const std::size_t steady = steady_intervals(seen, tokens.size()); steady >= 2) {
            const auto latest = seen.last(steady + 1);
            const std::size_t interval = (latest.back().second - latest.front().second) / steady;
            // It must account for much of the recording, or it is a few layers of one long request.
            if (interval > anchor_interval && 3 * interval * steady >= tokens.size()) {
                anchor = latest;
                anchor_interval = interval;
            }
        }
        first = end;
    }
    if (anchor.empty()) {
        return std::nullopt;
    }
    const std::size_t count = std::clamp<std::size_t>(most_launches / anchor_interval, 1, anchor.size() - 1);
    return RequestSpan{anchor.last(count + 1).front().second, anchor.back().second,
                       static_cast<std::uint32_t>(count), 2 * anchor.front().second <= 3 * anchor_interval};
}

}  // namespace deft::predictor
