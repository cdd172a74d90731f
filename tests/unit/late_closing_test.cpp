#include "policy/late_closing.hpp"

#include <algorithm>
#include <optional>
#include <random>

#include "policy/hold_account.hpp"
#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

struct Stretch {
    int launches = 600;
    nanoseconds pace = 20us;
    nanoseconds cost = 4us;
    std::uint64_t first = 1;
    Known known = Known::shape;
    nanoseconds hidden{0};  ///< It finishes this much later than predicted.

    [[nodiscard]] nanoseconds length() const { return launches * pace; }
};

struct Host {
    Host() { late.set_company({1, 300us, 600us}); }

    /// Returns how long before its wait the stretch began to hold the others.
    nanoseconds run(const Stretch& stretch) {
        std::optional<nanoseconds> closed_at;
        nanoseconds done = now;
        late.begin(stretch.first);
        for (int launch = 0; launch < stretch.launches; ++launch, now += stretch.pace) {
            late.launch(now, stretch.cost, stretch.known);
            closed_at = closed_at || late.open() ? closed_at : now;
            done = std::max(done, now) + stretch.cost;
        }
        const nanoseconds lead = now - closed_at.value_or(now);
        late.end(now);
        now = std::max(now, done) + stretch.hidden;
        late.work_runs_out(now);
        return lead;
    }
    nanoseconds learn(const Stretch& stretch) {
        for (int round = 0; round < 40; ++round) {
            run(stretch);
        }
        return run(stretch);
    }

    LateClosing late;
    nanoseconds now = 100s;
};

TEST_CASE_METHOD(Host, "A stretch that is bound by its host holds early at first, and then only at its end") {
    const Stretch token{.launches = GENERATE(400, 600, 5000)};
    CHECK(run(token) == token.length());
    // The others' delay and one round's work, caught up with at four fifths of real time.
    const nanoseconds needed = (600us + 2300us / 5) * 5 / 4;
    const nanoseconds lead = learn(token);
    CHECK(lead >= needed - 50us);
    CHECK(lead <= needed + 100us + token.length() / 64);
}

TEST_CASE_METHOD(Host, "Work that keeps the GPU busy holds from its first launch") {
    const Stretch stretch =
        GENERATE(Stretch{.cost = 25us}, Stretch{.launches = 1, .cost = 1ms}, Stretch{.launches = 30});
    CHECK(learn(stretch) == stretch.length());
}

TEST_CASE_METHOD(Host, "The more of the GPU a stretch uses, the earlier it holds") {
    const nanoseconds light = learn({});
    const nanoseconds heavy = learn({.cost = 14us});
    CHECK(heavy > 4 * light);
    CHECK(heavy < Stretch{}.length());
}

TEST_CASE_METHOD(Host, "A host that runs faster does not close too late") {
    learn({});
    CHECK(run({.pace = 15us}) > 1ms);
}

TEST_CASE_METHOD(Host, "The same launches with larger shapes hold the others soon") {
    learn({});
    const Stretch prompt =
        GENERATE(Stretch{.cost = 400us}, Stretch{.known = Known::function}, Stretch{.known = Known::nothing});
    CHECK(run(prompt) > prompt.length() - 1500us);
}

TEST_CASE_METHOD(Host, "Each of a request's stretches has its own history") {
    const Stretch model{};
    const Stretch check{.launches = 5};
    nanoseconds lead{0};
    for (int token = 0; token < 40; ++token) {
        lead = run(model);
        CHECK(run(check) == check.length());
    }
    CHECK(lead < 2ms);
}

TEST_CASE_METHOD(Host, "A stretch that ends early is wrong only once") {
    learn({});
    const Stretch shorter{.launches = 520};
    CHECK(run(shorter) == 0ns);
    CHECK(run(shorter) > 1ms);
}

TEST_CASE_METHOD(Host,
                 "Lateness that the durations do not explain moves the closing forward, until it ends") {
    const nanoseconds usual = learn({});
    run({.hidden = 2ms});
    CHECK(run({}) > usual + 1500us);
    learn({});
    CHECK(learn({}) < usual + 200us);
}

TEST_CASE("An idle curve never promises more than was seen") {
    std::mt19937 dice(GENERATE(1U, 2U, 3U));
    IdleCurve known;
    for (int round = 0; round < 50; ++round) {
        const std::uint64_t launches = 1 + dice() % 3000;
        const nanoseconds gap(dice() % 50'000);
        IdleCurve seen;
        for (std::uint64_t launch = 0; launch < launches; ++launch) {
            seen.add(launch, launch * gap);
        }
        known.learn_time_left(seen, (launches - 1) * gap);
        const std::uint64_t launch = dice() % launches;
        CHECK(known.at(launch) <= (launches - 1 - launch) * gap);
        CHECK(known.at(launches + 64) == 0ns);
    }
}

TEST_CASE("Idle time counts only within a hold, and not behind work of unknown length") {
    HoldAccount account;
    account.launch(1ms, 100us);
    account.hold_begins(10ms, 300us);
    account.launch(10ms, 200us);
    account.launch(11ms, never);
    CHECK(account.idle() == 500us);
    account.launch(20ms, 1us);
    account.work_runs_out(30ms);
    account.hold_ends(30100us);
    account.work_runs_out(40ms);
    account.launch(50ms, 1us);
    CHECK(account.idle() == 600us);
    CHECK(account.held(60ms) == 20100us);
}

}  // namespace
}  // namespace deft::policy
