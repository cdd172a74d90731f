#include "policy/rhythm.hpp"

#include "tests/unit/catch.hpp"
#include "tests/unit/workloads.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using predictor::Dice;
using predictor::from_us;
using predictor::in_us;
using std::chrono::nanoseconds;
using Arrivals = std::vector<nanoseconds>;

constexpr nanoseconds period = 33'333us;
constexpr nanoseconds stopping_time = 1500us;

Arrivals frames(int count, double jitter_us = 0, unsigned seed = 0) {
    Dice dice(seed);
    Arrivals arrivals;
    for (int frame = 0; frame < count; ++frame) {
        arrivals.push_back(1s + frame * period + from_us(dice.between(0, jitter_us)));
    }
    return arrivals;
}

/// Of the arrivals from `first` on: how many had a expectation, and how many found the GPU clear.
struct Tally {
    int reserved = 0;
    int clear = 0;
};

Tally replay(const Arrivals& arrivals, std::size_t first) {
    Tally tally;
    for (std::size_t i = first; i < arrivals.size(); ++i) {
        if (const auto next = expect_next(std::span(arrivals).first(i), stopping_time)) {
            ++tally.reserved;
            tally.clear += next->from + stopping_time <= arrivals[i] && arrivals[i] <= next->until ? 1 : 0;
        }
    }
    return tally;
}

TEST_CASE("A steady stream gets a short expectation around its next request") {
    const Expectation next = expect_next(frames(30), stopping_time).value_or(Expectation{});
    const nanoseconds due = frames(31).back();
    CHECK(next.switch_at == next.from + stopping_time);
    CHECK(in_us(due - next.switch_at) == Approx(270).margin(50));
    CHECK(next.until > due);
    CHECK(next.until <= due + 2ms);
}

TEST_CASE("Jitter does not upset the rhythm") {
    const Tally tally = replay(frames(230, 500, GENERATE(1U, 2U, 3U)), 30);
    CHECK(tally.reserved == 200);
    CHECK(tally.clear >= 196);
}

TEST_CASE("A dropped or late frame costs one guess, and keeps the phase") {
    Arrivals arrivals = frames(60);
    if (GENERATE(true, false)) {
        arrivals.erase(arrivals.begin() + 40);
    } else {
        arrivals[40] += 5ms;
    }
    const Tally tally = replay(arrivals, 30);
    CHECK(tally.clear == static_cast<int>(arrivals.size()) - 31);
}

TEST_CASE("Random arrivals get no expectation") {
    Dice dice(GENERATE(1U, 2U, 3U));
    Arrivals arrivals{1s};
    while (arrivals.size() < 500) {
        arrivals.push_back(arrivals.back() + from_us(dice.exponential(in_us(period))));
    }
    CHECK(replay(arrivals, 0).reserved == 0);
}

TEST_CASE("Expectations end soon after the guesses start to miss, and return with the rhythm") {
    Dice dice(1);
    Arrivals arrivals = frames(30);
    for (int i = 0; i < 30; ++i) {
        arrivals.push_back(arrivals.back() + from_us(dice.between(5000, 60'000)));
    }
    CHECK(replay(arrivals, 30).reserved <= 4);
    for (std::size_t i = 0; i < 20; ++i) {
        arrivals.push_back(arrivals.back() + 20ms);
    }
    CHECK(replay(arrivals, arrivals.size() - 10).clear == 10);
}

TEST_CASE("Nothing is reserved too early, for nothing, or at too high a price") {
    CHECK_FALSE(expect_next(frames(5), stopping_time).has_value());
    CHECK_FALSE(expect_next(frames(30), 20us).has_value());
    CHECK_FALSE(expect_next(frames(30), period / 4).has_value());
    CHECK_FALSE(expect_next(Arrivals(30, 1s), stopping_time).has_value());
}

}  // namespace
}  // namespace deft::policy
