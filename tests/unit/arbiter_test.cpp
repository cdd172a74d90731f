#include "policy/arbiter.hpp"

#include <string>
#include <vector>

#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;

struct Members {
    static constexpr std::chrono::nanoseconds now = 100s;

    Contender& idle(int priority) {
        all.reserve(64);
        Contender& member = all.emplace_back();
        member.id = static_cast<std::uint32_t>(all.size());
        member.priority = priority;
        return member;
    }
    Contender& busy(int priority) {
        Contender& member = idle(priority);
        member.has_work = true;
        member.demand.from = now;
        return member;
    }
    Contender& due_in(std::chrono::nanoseconds time) {
        Contender& member = busy(50);
        member.has_deadline = true;
        member.demand.due_at = now + time;
        return member;
    }
    [[nodiscard]] Verdict verdict(const Contender& member) const {
        Arbiter arbiter(now);
        for (const Contender& each : all) {
            arbiter.add(each);
        }
        return arbiter.verdict(member);
    }
    /// A letter for each: open, or waiting for a priority, a deadline, a slice, its limit or to be resumed.
    [[nodiscard]] std::string gates() const {
        std::string letters;
        for (const Contender& member : all) {
            letters += std::string_view("opdslr").at(static_cast<std::size_t>(verdict(member).wait));
        }
        return letters;
    }

    std::vector<Contender> all;
};

TEST_CASE_METHOD(Members, "In a crowd, the next member stands by while the running one is about to finish") {
    Contender& urgent = idle(75);
    for (const auto served : {3ms, 1ms, 4ms, 2ms}) {
        busy(25).virtual_time = served;
    }
    const auto standing_by = [this] {
        std::string letters;
        for (const Contender& member : all) {
            letters += verdict(member).stands_by ? 'y' : '-';
        }
        return letters;
    };
    CHECK(standing_by() == "-----");
    all[2].finishes_soon = true;
    CHECK(gates() == "ososs");
    CHECK(standing_by() == "----y");
    urgent.demand.from = now;
    CHECK(standing_by() == "-----");
}

TEST_CASE_METHOD(Members, "A paused or limited member waits, and holds nobody") {
    Contender& urgent = busy(75);
    busy(50);
    urgent.paused = true;
    CHECK(gates() == "ro");
    CHECK(verdict(urgent).outranked);
    urgent.paused = false;
    urgent.limited_until = now + 1ms;
    CHECK(gates() == "lo");
    urgent.limited_until = now;
    CHECK(gates() == "op");
    CHECK(verdict(urgent).outranked);
    urgent.limited_until = now + 1h;  // Damage.
    CHECK(gates() == "op");
}

TEST_CASE_METHOD(Members, "A member that leaves gaps runs beside the next, while it is not ahead") {
    for (const auto served : {1ms, 2ms, 3ms}) {
        busy(50).virtual_time = served;
    }
    all[2].wants_shares = true;
    CHECK(gates() == "oss");
    all[0].ends_slice = true;
    CHECK(gates() == "sss");
    all[0].leaves_gaps = true;
    CHECK(gates() == "oos");
    all[0].virtual_time = 3ms;
    CHECK(gates() == "sos");
    all[1].leaves_gaps = all[2].leaves_gaps = true;
    CHECK(gates() == "ooo");
}

TEST_CASE_METHOD(Members, "A member that is far behind keeps its slice across a bridged gap") {
    Contender& heavy = busy(50);
    busy(50).virtual_time = 1s;
    heavy.wants_shares = true;
    heavy.has_work = false;
    CHECK(gates() == "oo");
    heavy.keeps_slice = true;
    CHECK(gates() == "os");
    heavy.demand.until = now;
    CHECK(gates() == "oo");
}

TEST_CASE_METHOD(Members, "A demand holds those below, from its start to its end") {
    Demand& demand = idle(51).demand;
    busy(51);
    busy(50);
    all[1].demand = {};
    CHECK(gates() == "ooo");
    demand = {now + 1ns, never};
    CHECK(gates() == "ooo");
    demand = {now, now + 1ns};
    CHECK(gates() == "oop");
    demand.until = now;
    CHECK(gates() == "ooo");
}

TEST_CASE_METHOD(Members, "A stopped member holds nobody, and a forgotten or parked one outranks nobody") {
    Contender& urgent = busy(75);
    const Contender& background = busy(25);
    urgent.silence = stopped_after;
    CHECK((gates() == "oo" && verdict(background).outranked));
    urgent.silence = GENERATE(std::chrono::nanoseconds(forgotten_after), -forgotten_after);
    CHECK_FALSE(verdict(background).outranked);
    urgent.silence = 0ns;
    urgent.parked = true;
    CHECK((gates() == "oo" && !verdict(background).outranked));
}

TEST_CASE_METHOD(Members, "A stalled member holds only those who asked for no minimum share") {
    busy(75).demand.yields = true;
    busy(25).has_min_share = true;
    busy(25);
    CHECK(gates() == "oop");
}

TEST_CASE_METHOD(Members, "The earliest deadline goes first among equals, while it is within its share") {
    const Contender& trainer = busy(50);
    CHECK_FALSE(verdict(trainer).outranked);
    Contender& late = due_in(1s);
    CHECK((gates() == "do" && verdict(trainer).outranked && !verdict(late).outranked));
    Contender& early = due_in(10ms);
    CHECK(gates() == "ddo");
    early.over_share = true;
    CHECK(gates() == "dod");
    late.over_share = true;
    CHECK(gates() == "ooo");
}

TEST_CASE_METHOD(Members, "Jobs on several GPUs hold each other on none, whichever is due first") {
    due_in(GENERATE(1ms, 3ms)).spans_gpus = true;
    due_in(2ms).spans_gpus = true;
    busy(50).spans_gpus = true;
    due_in(1s);
    CHECK(gates() == "oodd");
}

TEST_CASE_METHOD(Members, "A crowd below a more urgent member runs one at a time, the least served first") {
    for (const auto had : {3ms, 1ms, 2ms}) {
        busy(25).virtual_time = had;
    }
    Contender& urgent = idle(75);
    idle(25);
    busy(25).runs_beside = true;
    CHECK(gates() == "oooooo");
    busy(25).virtual_time = 1ms;
    CHECK(gates() == "sosooos");
    urgent.demand.from = now;
    CHECK((gates() == "pppoppp" && verdict(all[1]).has_slice));
    urgent.parked = true;
    CHECK(gates() == "ooooooo");
}

TEST_CASE_METHOD(Members, "The minimum share goes to the one owed longest, after the rest, if it is awake") {
    busy(75);
    busy(25).owed_since = now - 1ms;
    Contender& longest = busy(10);
    longest.owed_since = now - 2ms;
    busy(90).owed_since = now - 1s;  // Not held, so it is in nobody's way.
    all.back().demand = {};
    CHECK((gates() == "opoo" && verdict(longest).on_min_share));
    longest.silence = awake_within;
    CHECK(gates() == "oppo");
    longest.silence = stopped_after;
    CHECK(gates() == "oopo");
    all[1].rest_until = now + 7ms;
    CHECK((gates() == "oppo" && verdict(all[1]).ask_again == now + 7ms));
    all[1].rest_until = now + 1h;  // Damage.
    CHECK(gates() == "oopo");
}

TEST_CASE("A demand follows the work, the bridge after it, and the next burst") {
    WorkHistory history{.burst_start = 10ms, .finished_at = never, .deadline = 5ms, .next_burst = {}};
    CHECK(demand_at(history, 11ms) == Demand{10ms, never, 15ms});
    history.finished_at = 12ms;
    history.bridge = 1ms;
    history.next_burst = Expectation{40ms, 43ms, 41ms};
    CHECK(demand_at(history, 12ms) == Demand{10ms, 13ms, 15ms});
    CHECK(demand_at(history, 13ms) == Demand{40ms, 43ms, 48ms});
    CHECK(demand_at(history, 43ms) == Demand{});

    history.grace = 4ms;
    CHECK(demand_at(history, 20ms) == Demand{});
    history.finished_at = never;
    CHECK(demand_at(history, 11ms).from == 14ms);
}

TEST_CASE("A stall counts from when another process has work, and a false alarm makes the next one later") {
    StallWatch watch;
    const auto silent = [&watch](std::chrono::nanoseconds now, bool others_have_work = true) {
        return watch.update({now, true, false, 5ms, others_have_work});
    };
    watch.update({1s, true, true, 5ms, true});
    CHECK(silent(1s + 1ms) == 1s + 10ms);
    CHECK(silent(2s, false) == never);
    CHECK(silent(2s + stalled_after) == 2s);
    watch.update({2s + stalled_after + 100ms, false, true, 0ms, true});
    watch.update({3s, true, true, 5ms, true});
    CHECK(silent(3s + 1ms) == 3s + 210ms);
}

TEST_CASE("Work that is long overdue yields once") {
    const WorkHistory history{.finished_at = never, .predicted_end = 1s, .next_burst = {}};
    CHECK_FALSE(demand_at(history, 1s + stalled_after - 1ns).yields);
    CHECK(demand_at(history, 1s + stalled_after).yields);
    CHECK_FALSE(demand_at(history, 1s + stalled_after + yield_time).yields);
}

}  // namespace
}  // namespace deft::policy
