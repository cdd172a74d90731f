#include "shm/table/gates.hpp"

#include <future>

#include "policy/ranking.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::shm {
namespace {

using namespace std::chrono_literals;

struct ThreeLevels : PrivateTable {
    /// The high, middle and low gate: `o` for open and `x` for closed.
    [[nodiscard]] std::string gates() const {
        const auto letter = [](const Membership& member) { return member.gate().open() ? 'o' : 'x'; };
        return {letter(high), letter(middle), letter(low)};
    }

    Membership high = join(75);
    Membership middle = join(50);
    Membership low = join(25);
};

TEST_CASE_METHOD(ThreeLevels, "A gate is closed exactly while someone above is active") {
    CHECK((high.gate().outranks() && !high.gate().outranked()));
    CHECK((low.gate().outranked() && !low.gate().outranks()));
    begin_burst(low);
    CHECK(gates() == "ooo");
    begin_burst(middle);
    CHECK(gates() == "oox");
    begin_burst(high);
    CHECK(gates() == "oxx");
    CHECK_FALSE(join(74).gate().open());
    CHECK(join(75).gate().open());
    high.turn_idle();
    CHECK(gates() == "oox");
    middle.leave();
    CHECK(gates() == "ooo");
}

TEST_CASE_METHOD(ThreeLevels, "A change of priority moves the gates at once") {
    begin_burst(middle);
    begin_burst(low);
    REQUIRE(set_priority(path(), members().at(low.index()), 100));
    CHECK(gates() == "xxo");
}

TEST_CASE_METHOD(ThreeLevels, "A silent member holds nobody, until it is heard again") {
    begin_burst(high);
    high.slot().heartbeat = to_word(now() - policy::stopped_after);
    low.beat(soon());
    CHECK((low.gate().open() && low.gate().outranked()));
    CHECK(members().at(high.index()).state == MemberState::stopped);
    high.beat(soon());
    CHECK(gates() == "oxx");
}

TEST_CASE_METHOD(ThreeLevels, "A heartbeat repairs its own gate") {
    low.slot().gate = 0;
    low.beat(soon());
    CHECK(gates() == "ooo");
}

TEST_CASE_METHOD(ThreeLevels,
                 "A host thread waits at a gate until it opens, and only waiting work counts as held") {
    low.begin_burst(now());
    begin_burst(high);
    auto waiter = std::async(std::launch::async, [this] { wait_at_gate(low.slot()); });
    CHECK(waiter.wait_for(40ms) == std::future_status::timeout);
    high.turn_idle();
    waiter.get();
    CHECK(time_held(low.slot(), now()) >= 40ms);
    CHECK(time_held(low.slot(), now() + 1h) == time_held(low.slot(), now()));
    CHECK(time_held(middle.slot(), now()) == 0ns);
}

TEST_CASE_METHOD(ThreeLevels, "A wait counts even if the gate's closer never noted the time") {
    begin_burst(low);
    begin_burst(high);
    low.slot().closed_at = 0;
    low.beat(now());
    CHECK(time_held(low.slot(), now() + 1s) >= 1s);
}

TEST_CASE_METHOD(PrivateTable, "Equals with deadlines go in the order in which they are due") {
    const Membership first = join(50);
    const Membership second = join(50);
    first.set_deadline(10s);
    CHECK_FALSE(first.gate().outranked());
    second.set_deadline(1s);
    CHECK((first.gate().outranked() && second.gate().outranked()));
    const auto start = now();
    first.begin_burst(start);
    second.begin_burst(start + 8s);
    CHECK((!first.gate().open() && second.gate().open()));
    second.turn_idle();
    CHECK(first.gate().open());
    second.begin_burst(start + 9500ms);
    CHECK((first.gate().open() && !second.gate().open()));
}

TEST_CASE_METHOD(PrivateTable, "An overdue burst does not stay ahead of its equals for good") {
    const Membership endless = join(50);
    const Membership other = join(50);
    endless.set_deadline(10s);
    other.set_deadline(1s);
    endless.begin_burst(now() - 11s);
    other.begin_burst(now());
    CHECK_FALSE(other.gate().open());
    endless.beat(soon());
    CHECK((other.gate().open() && !endless.gate().open()));
}

TEST_CASE_METHOD(ThreeLevels, "No thread reopens a gate that another has just closed") {
    const auto escapes_from = [this](const Membership& urgent) {
        int escapes = 0;
        for (int burst = 0; burst < 30'000; ++burst) {
            begin_burst(urgent);
            for (int look = 0; look < 20; ++look) {
                escapes += low.gate().open() ? 1 : 0;
            }
            urgent.turn_idle();
        }
        return escapes;
    };
    const Membership second_high = join(75);
    std::array racers{std::async(std::launch::async, escapes_from, std::cref(high)),
                      std::async(std::launch::async, escapes_from, std::cref(second_high)),
                      std::async(std::launch::async, escapes_from, std::cref(middle))};
    for (auto& racer : racers) {
        while (racer.wait_for(0s) == std::future_status::timeout) {
            low.beat(soon());
        }
        CHECK(racer.get() == 0);
    }
    CHECK(gates() == "ooo");
}

}  // namespace
}  // namespace deft::shm
