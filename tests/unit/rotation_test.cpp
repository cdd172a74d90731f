#include "shm/table/rotation.hpp"

#include <deque>
#include <thread>
#include <vector>

#include "shm/table/gates.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::shm {
namespace {

using namespace std::chrono_literals;
using Indices = std::vector<std::size_t>;

/// Busy equals below an idle urgent process, in line in the order of their indices.
struct Line : PrivateTable {
    explicit Line(std::size_t count = 6) {
        while (workers.size() < count) {
            add(join(25));
        }
    }

    Membership& add(Membership joined) {
        Membership& worker = workers.emplace_back(std::move(joined));
        begin_burst(worker);
        get_in_line(worker, now());
        settle_all_gates(worker.table());  // As the next heartbeats would.
        return worker;
    }

    [[nodiscard]] Indices open() const {
        Indices indices;
        for (std::size_t index = 0; index < workers.size(); ++index) {
            if (workers[index].gate().open()) {
                indices.push_back(index);
            }
        }
        return indices;
    }

    Membership urgent = join(75);
    std::deque<Membership> workers;
};

TEST_CASE_METHOD(Line, "A crowd runs one at a time, and one that has finished goes to the back") {
    for (std::size_t round = 0; round < 2 * workers.size(); ++round) {
        const std::size_t first = round % workers.size();
        REQUIRE(open() == Indices{first});
        leave_line(workers[first]);
        get_in_line(workers[first], now());
    }
}

TEST_CASE("Fewer equals than a crowd all run") {
    Line line(policy::smallest_crowd);
    CHECK(line.open() == Indices{0});
    leave_line(line.workers[0]);
    CHECK(line.open().size() == policy::smallest_crowd);
}

TEST_CASE_METHOD(Line, "A crowd does not rotate without a more urgent process") {
    urgent.leave();
    CHECK(open().size() == workers.size());
}

TEST_CASE_METHOD(Line, "Waiting in line is not being held") {
    std::this_thread::sleep_for(1ms);
    CHECK(time_held(workers[1].slot(), now()) == 0ns);
    CHECK(members()[2].state == MemberState::active);

    begin_burst(urgent);
    CHECK(open().empty());
    std::this_thread::sleep_for(1ms);
    urgent.turn_idle();
    CHECK(open() == Indices{0});
    const auto held = time_held(workers[1].slot(), now());
    CHECK(held >= 1ms);
    CHECK(time_held(workers[1].slot(), now() + 1s) == held);
}

TEST_CASE_METHOD(Line, "One that waits ends the slice of the first in line, which need do nothing") {
    Rotation waiting(workers[2]);
    const auto start = now();
    waiting.step(start);
    waiting.step(start + Rotation::slice - 1us);
    CHECK(open() == Indices{0});
    waiting.step(start + Rotation::slice);
    CHECK(open() == Indices{1});
}

TEST_CASE_METHOD(Line, "A slice does not run while the crowd is held") {
    Rotation waiting(workers[1]);
    begin_burst(urgent);
    waiting.step(now());
    waiting.step(now() + 100ms);
    urgent.turn_idle();
    CHECK(open() == Indices{0});
}

TEST_CASE_METHOD(Line, "A dead or stopped process loses its place") {
    workers[0].slot().heartbeat = to_word(now() - policy::stopped_after);
    workers[1].beat(soon());
    CHECK(workers[1].gate().open());
}

TEST_CASE_METHOD(Line, "A damaged ticket is replaced") {
    workers[3].slot().ticket = to_word(now() + 24h);
    Rotation(workers[3]).step(now());
    CHECK(workers[3].slot().ticket <= to_word(now()));
}

TEST_CASE_METHOD(Line, "Processes that are exempt neither wait in line nor stand in it") {
    SECTION("one with a deadline") {
        add(join(25)).set_deadline(1s);
    }
    SECTION("one under MPS, or of an earlier release") {
        add(Membership(dir(), "GPU-0", {"", 25, 0, {}, false}));
    }
    workers.back().slot().ticket = 1;
    settle_all_gates(urgent.table());
    CHECK(open() == Indices{0, 6});
}

TEST_CASE_METHOD(Line, "Racing hand-overs leave the first in line running") {
    for (int round = 0; round < 50; ++round) {
        {
            std::vector<std::jthread> threads;
            threads.reserve(workers.size());
            for (const Membership& worker : workers) {
                threads.emplace_back([&worker] {
                    worker.beat(soon());
                    for (int step = 0; step < 200; ++step) {
                        leave_line(worker);
                        get_in_line(worker, now());
                    }
                });
            }
            urgent.beat(soon());
        }
        const auto first = std::ranges::min_element(
            workers, {}, [](const Membership& worker) { return worker.slot().ticket.load(); });
        REQUIRE(first->gate().open());
    }
}

}  // namespace
}  // namespace deft::shm
