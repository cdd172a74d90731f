#include "shm/table/gates.hpp"

#include <future>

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

    Membership& high = join(75);
    Membership& middle = join(50);
    Membership& low = join(25);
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
    turn_idle(high);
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
    high.control().heartbeat = to_word(now() - policy::stopped_after);
    low.beat(soon());
    CHECK((low.gate().open() && low.gate().outranked()));
    CHECK(members().at(high.index()).state == MemberState::stopped);
    high.beat(soon());
    CHECK(gates() == "oxx");
}

TEST_CASE_METHOD(ThreeLevels, "A heartbeat repairs its own gate") {
    low.control().gate = 0;
    low.beat(soon());
    CHECK(gates() == "ooo");
}

TEST_CASE_METHOD(ThreeLevels,
                 "A host thread waits at a gate until it opens, and only waiting work counts as held") {
    begin_burst(low);
    begin_burst(high);
    auto waiter = std::async(std::launch::async, [this] { wait_at_gate(low.control()); });
    CHECK(waiter.wait_for(40ms) == std::future_status::timeout);
    turn_idle(high);
    waiter.get();
    CHECK(waits_of(low.control(), now()).held() >= 40ms);
    CHECK(waits_of(low.control(), now() + 1h).held() == waits_of(low.control(), now()).held());
    CHECK(waits_of(middle.control(), now()).held() == 0ns);
}

TEST_CASE_METHOD(ThreeLevels, "A wait counts even if the gate's closer never noted the time") {
    begin_burst(low);
    begin_burst(high);
    low.control().closed_at = 0;
    low.beat(now());
    CHECK(waits_of(low.control(), now() + 1s).held() >= 1s);
}

TEST_CASE_METHOD(ThreeLevels, "A demand that has run out holds nobody, even if its owner never says so") {
    high.publish({.from = now(), .until = now() + 1s}, 0);
    low.beat(soon());
    CHECK(low.gate().held());
    high.control().demand_until = to_word(now());
    low.beat(soon());
    CHECK(low.gate().open());
}

TEST_CASE_METHOD(ThreeLevels, "Whoever hands a slice over wakes the watchdog that must end it") {
    const std::array crowd{&low, &join(25), &join(25), &join(25)};
    for (const Membership* member : crowd) {
        begin_burst(*member);
    }
    REQUIRE((low.gate().has_slice() && crowd[1]->gate().wait() == policy::Wait::for_slice));
    const std::uint32_t rings = crowd[1]->control().doorbell;
    low.control().virtual_time = 1;
    settle_all_gates(low.table());
    CHECK((crowd[1]->gate().open() && !low.gate().open() && !low.gate().held()));
    CHECK(crowd[1]->control().doorbell == rings + 1);
}

TEST_CASE_METHOD(ThreeLevels, "A member that finds its slice gone hands it on") {
    const std::array crowd{&low, &join(25), &join(25), &join(25)};
    for (const Membership* member : crowd) {
        begin_burst(*member);
    }
    REQUIRE(low.gate().has_slice());
    low.control().virtual_time = 1;
    low.beat(soon());
    CHECK((crowd[1]->gate().open() && !low.gate().open()));
}

TEST_CASE_METHOD(ThreeLevels, "Whoever tells a member that it is outranked settles its equals too") {
    const std::array crowd{&high, &join(75), &join(75), &join(75)};
    for (const Membership* member : crowd) {
        begin_burst(*member);
    }
    middle.control().status = middle.status().with_priority(100).word;
    high.beat(soon());
    CHECK((high.gate().has_slice() && !crowd[1]->gate().open()));
}

TEST_CASE_METHOD(ThreeLevels, "No thread reopens a gate that another has just closed") {
    const auto escapes_from = [this](const Membership& urgent) {
        int escapes = 0;
        for (int burst = 0; burst < 10'000; ++burst) {
            begin_burst(urgent);
            for (int look = 0; look < 20; ++look) {
                escapes += low.gate().open() ? 1 : 0;
            }
            turn_idle(urgent);
        }
        return escapes;
    };
    const Membership& second_high = join(75);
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
