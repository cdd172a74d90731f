#include "policy/grouping.hpp"

#include <algorithm>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

/// Drives a grouper as a process does.
struct GroupedProcess {
    /// Bursts of one kind begin with one function, unless that is given.
    void burst(nanoseconds gap, std::uint64_t kind, std::uint64_t function = 0) {
        const SeenBurst seen{gap, function != 0 ? function : kind, kind};
        if (open > 0 && !grouper.pattern().may_follow(seen)) {
            close();
        }
        ++open;
        if (grouper.add(seen)) {
            close();
        }
    }
    void close() {
        sizes.push_back(std::exchange(open, 0));
        regrouped += grouper.close();
    }
    void frames(int count, nanoseconds pause = 20ms, nanoseconds host = 5ms) {
        for (int frame = 0; frame < count; ++frame) {
            burst(pause, 1);
            burst(host, 2);
        }
    }
    nanoseconds random_gap(nanoseconds mean) {
        return std::chrono::duration_cast<nanoseconds>(mean * std::exponential_distribution<>()(engine));
    }
    [[nodiscard]] std::ptrdiff_t requests_of(std::size_t bursts) const {
        return std::ranges::count(sizes, bursts);
    }

    Grouper grouper;
    std::size_t open = 0;
    std::vector<std::size_t> sizes;
    std::size_t regrouped = 0;
    std::mt19937 engine{1};  // NOLINT(bugprone-random-generator-seed): every run is to be the same.
};

using Round = std::function<void(GroupedProcess&, std::uint64_t number)>;

GroupedProcess after_rounds(std::uint64_t count, const Round& round) {
    GroupedProcess process;
    for (std::uint64_t number = 0; number < count; ++number) {
        round(process, number);
    }
    return process;
}

TEST_CASE_METHOD(GroupedProcess, "Stages that repeat are one request, also those seen while learning") {
    burst(1s, 7);  // Loading.
    burst(3ms, 8);
    frames(90);
    CHECK((regrouped == group_repeats && requests_of(2) == 90 - group_repeats));
}

TEST_CASE(
    "Stages are found at random arrivals, with uneven host work, and with shapes that follow the data") {
    const auto grouped = [](std::size_t size, const Round& round) {
        const GroupedProcess process = after_rounds(200, round);
        return process.requests_of(size) > 170;
    };
    CHECK(grouped(2, [](auto& process, auto) { process.frames(1, process.random_gap(30ms)); }));
    CHECK(grouped(2, [](auto& process, auto) { process.frames(1, 25ms, 1ms + process.random_gap(2ms)); }));
    CHECK(grouped(2, [](auto& process, auto) { process.frames(1, 7ms, 5ms); }));
    CHECK(grouped(2, [](auto& process, auto number) {
        process.burst(20ms, 1, 9);  // Both begin with a copy.
        process.burst(5ms, 100 + number, 9);
    }));
    CHECK(grouped(2, [](auto& process, auto) {
        process.burst(20ms, 1);
        process.burst(5ms, 1);
    }));
    CHECK(grouped(3, [](auto& process, auto) {
        process.frames(1);
        process.burst(2ms, 3);
    }));
}

TEST_CASE("Requests of one burst are never joined") {
    const auto stay_apart = [](std::uint64_t count, const Round& round) {
        const GroupedProcess process = after_rounds(count, round);
        return process.regrouped == 0 && process.requests_of(1) == std::ssize(process.sizes);
    };
    SECTION("at random arrivals") {
        CHECK(stay_apart(30'000, [](auto& process, auto) { process.burst(process.random_gap(10ms), 1); }));
        CHECK(stay_apart(30'000, [](auto& process, auto number) {
            process.burst(process.random_gap(10ms), 1 + number % 2);
        }));
    }
    SECTION("at a steady rate") {
        CHECK(
            stay_apart(2000, [](auto& process, auto) { process.burst(20ms + process.random_gap(2ms), 1); }));
        CHECK(stay_apart(200, [](auto& process, auto number) { process.burst(20ms, 1 + number % 2); }));
        CHECK(
            stay_apart(200, [](auto& process, auto number) { process.burst(number % 2 ? 30ms : 46ms, 1); }));
    }
    SECTION("in a loop over tokens") {
        for (const std::uint64_t length : {4, 6, 50}) {
            CHECK(stay_apart(1000, [length](auto& process, auto number) {
                process.burst(number % length == 0 ? 500ms : 2ms, number % length == 0 ? 1 : 2);
            }));
        }
    }
    SECTION("back to back") {
        CHECK(stay_apart(200, [](auto& process, auto) { process.burst(400us, 1); }));
        CHECK(
            stay_apart(200, [](auto& process, auto number) { process.burst(number % 2 ? 400us : 20ms, 1); }));
    }
}

TEST_CASE_METHOD(GroupedProcess, "A known pattern outlasts a skipped stage, a slow host and overload") {
    frames(20);
    sizes.clear();
    burst(20ms, 1);
    frames(1, 6ms);
    frames(1, 20ms, 1s);
    frames(30, 2ms);
    CHECK(std::vector(sizes.begin(), sizes.begin() + 4) == std::vector<std::size_t>{1, 2, 1, 1});
    CHECK(requests_of(2) == 31);
}

TEST_CASE_METHOD(GroupedProcess, "The grouping follows a pattern that changes") {
    frames(20);
    for (int frame = 0; frame < 30; ++frame) {
        frames(1);
        burst(3ms, 3);
    }
    CHECK(sizes.back() == 3);
    sizes.clear();
    for (int request = 0; request < 30; ++request) {
        burst(4ms, 1);
    }
    CHECK((requests_of(1) == 30 && grouper.pattern().bursts == 1));
}

TEST_CASE_METHOD(GroupedProcess, "Equal stages stay together when slower work shortens their pause") {
    for (int frame = 0; frame < 60; ++frame) {
        burst(frame < 20 ? 28ms : 5ms, 1);
        burst(3ms, 1);
    }
    CHECK(requests_of(2) == 60 - group_repeats);
}

TEST_CASE_METHOD(GroupedProcess, "A pattern that only its gaps show is given up soon") {
    for (int number = 0; number < 40; ++number) {
        burst(number % 2 == 0 ? 20ms : 5ms, 1);
    }
    REQUIRE(sizes.back() == 2);
    sizes.clear();
    for (int request = 0; request < 30; ++request) {
        burst(5ms, 1);
    }
    CHECK(requests_of(2) == 3);
}

}  // namespace
}  // namespace deft::policy
