#include "usage/roll_up.hpp"

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <utility>

namespace deft::usage {
namespace {

// A period is at most this fraction of its age.
constexpr unsigned fine = 32;
constexpr unsigned coarse = 8;
constexpr unsigned one_period = 0;

/// The start of the period in which the entry ended. Lengths are powers of two, so periods only ever merge.
std::uint64_t period_of(const Entry& entry, Time now, unsigned fineness) {
    if (fineness == one_period) {
        return 0;
    }
    const auto age = static_cast<std::uint64_t>(std::chrono::abs(now - entry.end).count());
    const std::uint64_t length = std::bit_floor(std::max<std::uint64_t>(age / fineness, 1));
    return static_cast<std::uint64_t>(entry.end.time_since_epoch().count()) / length * length;
}

/// Returns their lines, oldest first.
std::string join(std::vector<Entry>& entries, Time now, unsigned fineness) {
    std::map<std::pair<std::uint64_t, Subject>, Entry> periods;
    for (const Entry& entry : entries) {
        const auto [place, is_new] =
            periods.try_emplace({period_of(entry, now, fineness), entry.subject}, entry);
        if (Entry& joined = place->second; !is_new) {
            joined.start = std::min(joined.start, entry.start);
            joined.end = std::max(joined.end, entry.end);
            joined.amounts += entry.amounts;
        }
    }
    entries.clear();
    std::string lines;
    for (auto& [key, entry] : periods) {
        lines += to_line(entry);
        entries.push_back(std::move(entry));
    }
    return lines;
}

/// Takes the program's name from the smaller half of those that still have one. False if none has.
bool give_up_names(std::vector<Entry>& entries) {
    const auto unnamed =
        std::ranges::partition(entries, [](const Entry& entry) { return entry.subject.name != other_names; });
    const auto middle = entries.begin() + (unnamed.begin() - entries.begin()) / 2;
    std::nth_element(entries.begin(), middle, unnamed.begin(), [](const Entry& a, const Entry& b) {
        return std::tie(a.amounts.gpu_us, a.end) > std::tie(b.amounts.gpu_us, b.end);
    });
    std::for_each(middle, unnamed.begin(), [](Entry& entry) { entry.subject.name = other_names; });
    return middle != unnamed.begin();
}

}  // namespace

std::string roll_up(std::vector<Entry> entries, Time now, std::size_t most_bytes) {
    std::string lines = join(entries, now, fine);
    const auto too_long = [&] { return lines.size() > most_bytes; };
    if (too_long()) {
        lines = join(entries, now, coarse);
    }
    while (too_long() && give_up_names(entries)) {
        lines = join(entries, now, coarse);
    }
    // Only a great many MIG instances, or a file that Deft did not write, gets this far.
    for (const auto name : {&Subject::gpu, &Subject::group}) {
        if (too_long()) {
            std::ranges::for_each(entries, [name](Entry& entry) { entry.subject.*name = other_names; });
            lines = join(entries, now, coarse);
        }
    }
    if (too_long()) {
        const Subject latest = entries.back().subject;
        std::ranges::for_each(entries, [&latest](Entry& entry) { entry.subject = latest; });
        lines = join(entries, now, one_period);
    }
    return lines;
}

}  // namespace deft::usage
