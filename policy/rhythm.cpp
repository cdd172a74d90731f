#include "policy/rhythm.hpp"

#include <algorithm>
#include <array>

#include "policy/company.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr std::size_t phase_memory = 3;
constexpr std::size_t least_guesses = 6;
// For the thread that closes the gates to wake up.
constexpr nanoseconds margin = 120us;

nanoseconds median_interval(std::span<const nanoseconds> arrivals) {
    std::array<nanoseconds, rhythm_memory> intervals{};
    const std::size_t count = arrivals.size() - 1;
    for (std::size_t i = 0; i < count; ++i) {
        intervals[i] = arrivals[i + 1] - arrivals[i];
    }
    std::nth_element(intervals.begin(), intervals.begin() + count / 2, intervals.begin() + count);
    return intervals[count / 2];
}

/// Each of the last three arrivals gives a guess, whole periods on, so a dropped frame keeps the phase.
/// Their median ignores one that came late.
nanoseconds guess_next(std::span<const nanoseconds> arrivals, nanoseconds period) {
    std::array<nanoseconds, phase_memory> guesses{};
    for (std::size_t i = 0; i < phase_memory; ++i) {
        const nanoseconds arrival = arrivals[arrivals.size() - 1 - i];
        guesses[i] = arrival + ((arrivals.back() - arrival + period / 2) / period + 1) * period;
    }
    std::sort(guesses.begin(), guesses.end());
    return guesses[1];
}

std::optional<Expectation> expect_by(std::span<const nanoseconds> arrivals, nanoseconds stopping_time) {
    const nanoseconds period = median_interval(arrivals);
    if (period <= 0ns) {
        return std::nullopt;
    }
    const nanoseconds tolerance = std::min<nanoseconds>(period / 20, 2ms);
    nanoseconds earliest{0};
    std::size_t misses = 0;
    for (std::size_t i = phase_memory; i < arrivals.size(); ++i) {
        const nanoseconds error = arrivals[i] - guess_next(arrivals.first(i), period);
        if (std::chrono::abs(error) > tolerance) {
            ++misses;
        } else {
            earliest = std::min(earliest, error);
        }
    }
    const nanoseconds lead = stopping_time + switch_time + margin - earliest;
    // The GPU may idle for all of the lead.
    constexpr int dearest_percent = 15;
    if (10 * misses > arrivals.size() - phase_memory || lead > period * dearest_percent / 100) {
        return std::nullopt;
    }
    const nanoseconds next = guess_next(arrivals, period);
    return Expectation{next - lead, next + tolerance, next - lead + stopping_time};
}

}  // namespace

std::optional<Expectation> expect_next(std::span<const nanoseconds> arrivals, nanoseconds stopping_time) {
    constexpr std::size_t fewest = phase_memory + least_guesses;
    if (arrivals.size() < fewest || stopping_time < margin) {
        return std::nullopt;
    }
    // The long view forgives a miss. The short one finds a new rhythm before the old one is forgotten.
    const auto expectation =
        expect_by(arrivals.last(std::min(arrivals.size(), rhythm_memory)), stopping_time);
    return expectation ? expectation : expect_by(arrivals.last(fewest), stopping_time);
}

}  // namespace deft::policy
