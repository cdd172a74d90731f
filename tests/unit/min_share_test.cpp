#include "policy/min_share.hpp"

#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;

struct Account {
    /// Spends the time working and waiting for these percentages of it.
    void spend(std::chrono::milliseconds time, int work, int waiting) {
        for (; time > 0ms; time -= 10ms) {
            usage = {usage.at + 10ms, usage.work + work * 100us, usage.waiting + waiting * 100us};
            ledger.record(usage);
        }
    }

    ShareLedger ledger;
    Usage usage{.at = 1h};
};

TEST_CASE_METHOD(Account, "A process that had nothing to do is owed nothing") {
    CHECK_FALSE(ledger.owed(0.01));
    spend(3s, 0, 10);
    CHECK_FALSE(ledger.owed(0.01));
}

TEST_CASE_METHOD(Account, "A held process is owed its share once its work is a second old") {
    spend(3s, 100, 0);
    spend(900ms, 0, 100);
    CHECK_FALSE(ledger.owed(0.01));
    spend(200ms, 0, 100);
    CHECK(ledger.owed(0.01));
    CHECK_FALSE(ledger.owed(0));
}

TEST_CASE_METHOD(Account, "A short hold at the start earns no turn") {
    spend(300ms, 0, 100);
    CHECK_FALSE(ledger.owed(0.01));
    spend(300ms, 0, 100);
    CHECK(ledger.owed(0.01));
}

TEST_CASE_METHOD(Account, "Turns pay off a share no larger than they are") {
    spend(3s, 5, 100);
    CHECK_FALSE(ledger.owed(0.04));
    CHECK(ledger.owed(0.06));
}

TEST_CASE("Turns are spaced to add up to the share, within bounds") {
    CHECK(turn_period(2ms, 0.25) == 8ms);
    CHECK(turn_period(1h, 1e-9) == 5s);
    CHECK(turn_charge(2ms, 3ms) == 2ms);
    CHECK(turn_charge(0ms, longest_turn) > 0ms);
}

}  // namespace
}  // namespace deft::policy
