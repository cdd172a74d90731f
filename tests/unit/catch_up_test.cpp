#include "policy/catch_up.hpp"

#include "scheduler/collectives.hpp"
#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;

struct HeldRank {
    CatchUp after(std::chrono::nanoseconds time) {
        reading.now += time;
        return rule.update(reading);
    }

    CatchUpRule rule;
    CatchUpRule::Reading reading{100s, 100s};
};

TEST_CASE_METHOD(HeldRank, "A rank in a collective lets its own streams go on, but only while it is held") {
    CHECK(after(0ms) == CatchUp::none);
    CHECK_FALSE(rule.has_begun());
    reading.in_collective = reading.peer_in_collective = true;
    CHECK(after(1ms) == CatchUp::own_streams);
    CHECK(after(1ms) == CatchUp::own_streams);
    CHECK(rule.has_begun());
    reading.held_since.reset();
    CHECK(after(1ms) == CatchUp::none);
    CHECK_FALSE(rule.has_begun());
}

TEST_CASE_METHOD(HeldRank, "A rank's gate opens for a peer that stays in a collective") {
    reading.peer_in_collective = true;
    CHECK(after(0ms) == CatchUp::none);
    CHECK(after(CatchUpRule::grace) == CatchUp::for_peer);
    reading.peer_in_collective = false;
    CHECK(after(100us) == CatchUp::none);
}

TEST_CASE_METHOD(HeldRank, "A catch-up in vain ends, and after several in a row there is a rest") {
    const auto in_a_new_hold = [this] {
        reading.held_since = reading.now;
        reading.in_collective = true;
        return after(1ms);
    };
    const auto fail = [&](unsigned times) {
        for (unsigned failures = 0; failures < times; ++failures) {
            CHECK(in_a_new_hold() == CatchUp::own_streams);
            CHECK(after(CatchUpRule::longest) == CatchUp::none);
        }
    };
    fail(CatchUpRule::most_failures - 1);
    CHECK(after(2 * CatchUpRule::rest) == CatchUp::none);

    CHECK(in_a_new_hold() == CatchUp::own_streams);
    reading.in_collective = false;
    CHECK(after(1ms) == CatchUp::none);

    fail(CatchUpRule::most_failures);
    CHECK(in_a_new_hold() == CatchUp::none);
    CHECK(after(CatchUpRule::rest) == CatchUp::own_streams);
}

TEST_CASE("Only a held member that is awake may catch up") {
    const auto verdict_with = [](const auto& change) {
        Contender urgent;
        urgent.priority = 75;
        urgent.demand.from = 0s;
        Contender rank;
        rank.catch_up = CatchUp::for_peer;
        change(rank);
        Arbiter arbiter(1s);
        arbiter.add(urgent);
        arbiter.add(rank);
        return arbiter.verdict(rank).catch_up;
    };
    CHECK(verdict_with([](Contender&) {}) == CatchUp::for_peer);
    CHECK(verdict_with([](Contender& rank) { rank.silence = awake_within; }) == CatchUp::none);
    CHECK(verdict_with([](Contender& rank) { rank.paused = true; }) == CatchUp::none);
}

TEST_CASE("A mark never understates a kernel's time, and a collective is known at any duration") {
    using scheduler::Mark;
    const predictor::WorkKey meet = predictor::key_of_text("meet");
    for (const std::chrono::nanoseconds time : {0us, 900us, 255'000us, 9'000'000us}) {
        CHECK(Mark::of(0, time).word != 0);
        CHECK(Mark::of(meet, time).time() >= time);
    }
    scheduler::Collectives collectives;
    collectives.add(Mark::of(meet, 1ms));
    CHECK(collectives.has(Mark::of(meet, 9s)));
    CHECK_FALSE(collectives.has(Mark::of(predictor::key_of_text("work"), 1ms)));
}

}  // namespace
}  // namespace deft::policy
