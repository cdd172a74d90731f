#include "shm/table/turns.hpp"

#include <algorithm>
#include <list>

#include "shm/table/gates.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::shm {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr std::chrono::microseconds tick = 100us;

/// A held process with endless work, which gets done whenever its gate is open.
struct Worker {
    Worker(Membership joined, double share)
        : member(std::move(joined)), taker(member.table(), member.index(), share) {
        begin_burst(member);
    }

    /// True if it began a turn.
    bool step(nanoseconds time) {
        Slot& slot = member.slot();
        const bool open = member.gate().open();
        (open ? work : held) += tick;
        slot.work_done_us += open && progresses ? tick.count() : 0;
        // The gates time holds by the real clock, so that account is replaced.
        slot.closed_at = 0;
        slot.held_ns = to_word(held);
        slot.heartbeat = to_word(time);
        if (time >= next_step) {
            next_step = time + std::min<nanoseconds>(taker.step(time), 25ms);
        }
        return !open && member.gate().open();
    }

    Membership member;
    TurnTaker taker;
    bool progresses = true;
    bool stopped = false;
    nanoseconds next_step{0};
    nanoseconds work{0};
    nanoseconds held{0};
};

/// Workers beside endless urgent work, on a made-up clock. That clock must stay less than three seconds
/// ahead of the real one, or the gates take its heartbeats for damage.
struct Crowd : PrivateTable {
    Crowd() { begin_burst(urgent); }

    Worker& add(double share) { return workers.emplace_back(join(25, share), share); }

    /// Gives the part of the time in which some gate was open.
    double run(nanoseconds length) {
        nanoseconds open_time{0};
        for (const nanoseconds end = time + length; time < end; time += tick) {
            std::size_t open = 0;
            for (Worker& worker : workers) {
                if (!worker.stopped && worker.step(time)) {
                    order.push_back(worker.member.index());
                }
            }
            for (const Worker& worker : workers) {
                open += worker.member.gate().open() ? 1 : 0;
            }
            most_open = std::max(most_open, open);
            open_time += open > 0 ? tick : 0us;
        }
        return std::chrono::duration<double>(open_time) / length;
    }

    Membership urgent = join(75);
    std::list<Worker> workers;
    nanoseconds time = now() + 500ms;
    std::vector<std::uint32_t> order;
    std::size_t most_open = 0;
};

TEST_CASE_METHOD(Crowd, "A held process gets its share, in short turns") {
    const double share = GENERATE(0.01, 0.05, 0.2);
    const Worker& worker = add(share);
    CHECK(run(400ms) == 0);
    run(500ms);
    CHECK(run(1500ms) == Approx(share).epsilon(0.25));
    CHECK(worker.work <= order.size() * 2ms);
}

TEST_CASE_METHOD(Crowd, "A process that asks for no share, or has no work, gets no turn") {
    add(0);
    add(0.5).member.turn_idle();
    CHECK(run(2s) == 0);
}

TEST_CASE_METHOD(Crowd, "Turns go one at a time, and add up to the largest share") {
    for (const double share : {0.05, 0.1, 0.05, 0.05}) {
        add(share);
    }
    run(900ms);
    CHECK(run(1500ms) == Approx(0.1).epsilon(0.15));
    CHECK(most_open == 1);
}

TEST_CASE_METHOD(Crowd, "The longest waiter goes first, so turns go round") {
    for (int i = 0; i < 3; ++i) {
        add(0.03);
    }
    run(2s);
    REQUIRE(order.size() > 12);
    CHECK((order[0] != order[1] && order[1] != order[2] && order[0] != order[2]));
    CHECK(std::equal(order.begin() + 3, order.end(), order.begin()));
}

TEST_CASE_METHOD(Crowd, "A turn in which nothing gets done still ends, and is paid for") {
    Worker& worker = add(0.01);
    worker.progresses = false;
    CHECK(run(2s) < 0.04);
    REQUIRE(order.size() > 2);
    CHECK(worker.work <= order.size() * (policy::longest_turn + 1ms));
}

TEST_CASE_METHOD(Crowd, "A process that stops in its turn loses it to the next") {
    Worker& first = add(0.05);
    const Worker& second = add(0.05);
    for (int ticks = 0; ticks < 15'000 && !first.member.gate().open(); ++ticks) {
        run(tick);
    }
    REQUIRE(first.member.gate().open());
    first.stopped = true;
    const nanoseconds before = second.work;
    run(200ms);
    CHECK(second.work > before);
    CHECK_FALSE(first.member.gate().open());
    CHECK(most_open == 1);
}

}  // namespace
}  // namespace deft::shm
