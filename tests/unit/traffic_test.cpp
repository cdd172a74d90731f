#include "predictor/traffic.hpp"

#include "tests/unit/catch.hpp"
#include "tests/unit/workloads.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr Burst calm{.length = 2ms, .gpu_time = 300us, .kind = 1, .waits = 1};

constexpr Burst contended(nanoseconds length) {
    Burst burst = calm;
    burst.length = length;
    burst.contended = true;
    return burst;
}

/// Feeds an estimator as a process does, from a window of its latest bursts.
struct Server {
    void serve(int count, Burst burst, nanoseconds interval = 20ms) {
        for (int i = 0; i < count; ++i) {
            burst.start = now += interval;
            bursts.push_back(burst);
            update(1);
            misses += estimator.miss_rule().missed(burst) ? 1 : 0;
        }
    }
    void update(std::size_t fresh) {
        estimator.update(std::span(bursts).last(std::min<std::size_t>(bursts.size(), 64)), fresh, slo, now);
    }
    [[nodiscard]] const Traffic& traffic() const { return estimator.traffic(); }

    TrafficEstimator estimator;
    Deadline slo;
    std::vector<Burst> bursts;
    nanoseconds now{0};
    int misses = 0;
};

TEST_CASE_METHOD(Server, "A request keeps the others off the GPU only for the part in which it holds them") {
    serve(40, {.length = 10ms, .gpu_time = 2ms, .held = 10ms, .kind = 1});
    const nanoseconds whole = traffic().hold();
    CHECK(whole > 10ms);
    serve(70, {.length = 10ms, .gpu_time = 2ms, .held = 2ms, .kind = 1});
    CHECK(traffic().hold() > 2ms + 1600us);
    CHECK(traffic().hold() < whole - 5ms);
}

TEST_CASE_METHOD(Server, "The time that a burst takes is a mean, since requests that queue up make one") {
    for (int round = 0; round < 30; ++round) {
        serve(2, {.length = 1300us, .gpu_time = 900us, .held = 1300us, .delay = 300us, .kind = 1});
        serve(1, {.length = 4300us, .gpu_time = 3600us, .held = 4300us, .delay = 300us, .kind = 2});
    }
    CHECK(traffic().taken == 2ms);
}

TEST_CASE_METHOD(Server, "A busy server's slack lets requests gather, as far as its longest bursts allow") {
    const Burst request{.length = 1ms, .gpu_time = 1ms, .kind = 1, .waits = 1};
    serve(40, request, 3ms);
    CHECK(estimator.time_to_gather(1ms) == 0ns);
    slo.time = 10ms;
    serve(40, request, 3ms);
    CHECK(estimator.time_to_gather(1ms) == time_slice);
    CHECK(estimator.time_to_gather(7ms) == 0ns);
    serve(2, {.length = 9ms, .gpu_time = 9ms, .kind = 2, .waits = 9}, 10ms);
    CHECK(estimator.time_to_gather(1ms) == 0ns);
    serve(70, request, 100ms);  // No other request would come meanwhile.
    CHECK(estimator.time_to_gather(1ms) == 0ns);
}

TEST_CASE_METHOD(Server, "The latency is the median of at least five undisturbed bursts of the usual kind") {
    update(0);
    serve(1, {.length = 900ms, .kind = calm.kind});
    serve(3, calm);
    CHECK(traffic().latency == 0ns);
    serve(1, calm);
    CHECK(traffic().latency == 2ms);
    serve(4, {.length = 50us, .kind = 2});
    serve(100, contended(5ms));
    CHECK(traffic().latency == 2ms);
}

TEST_CASE_METHOD(Server, "The latency follows a change of work, and an earlier kind is remembered") {
    serve(40, calm);
    serve(70, {.length = 8ms, .kind = 2});
    CHECK(traffic().latency == 8ms);
    serve(20, contended(5ms));
    CHECK(traffic().latency == 2ms);
}

TEST_CASE_METHOD(Server, "The switch cost is what the luckiest contended bursts lose") {
    serve(10, calm);
    serve(1, contended(1ms));  // Cut in two.
    serve(15, contended(3ms));
    CHECK_FALSE(traffic().switch_measured);
    Burst time_sliced = contended(2010us);
    time_sliced.time_sliced = true;
    serve(5, time_sliced);
    serve(5, contended(2220us));
    CHECK(traffic().switch_measured);
    CHECK(traffic().switch_cost == 220us);
}

TEST_CASE_METHOD(Server, "An unsteady host is not taken for a costly switch") {
    SECTION("It varies when undisturbed") {
        for (int request = 0; request < 20; ++request) {
            serve(1, {.length = 8ms + request * 200us, .gpu_time = 900us, .kind = 1});
        }
        serve(30, contended(11ms));
        CHECK(traffic().switch_cost == Traffic{}.switch_cost);
    }
    SECTION("It slows down later") {
        serve(20, {.length = 8ms, .gpu_time = calm.gpu_time, .kind = 1});
        serve(30, contended(11ms));
        CHECK(traffic().switch_cost == 400us);
    }
}

TEST_CASE_METHOD(Server, "The switch cost of one kind of request does not pass to the next") {
    serve(10, calm);
    serve(30, contended(2350us));
    REQUIRE(traffic().switch_cost == 350us);
    serve(20, {.length = 1ms, .kind = 2, .contended = true});
    CHECK(traffic().switch_cost == Traffic{}.switch_cost);
    CHECK_FALSE(traffic().switch_measured);
}

TEST_CASE_METHOD(Server, "A process that was never alone estimates its latency from its fastest bursts") {
    serve(5, contended(4ms));
    serve(3, contended(2150us));
    CHECK(traffic().latency == 2ms);
    CHECK_FALSE(traffic().switch_measured);
}

TEST_CASE_METHOD(Server, "A saved demand stands until this run has measured its own") {
    estimator = TrafficEstimator(make_rival(0, 7ms).traffic);
    serve(2, calm);
    CHECK(traffic().latency == 7ms);
    serve(5, calm);
    CHECK(traffic().latency == 2ms);
}

TEST_CASE_METHOD(Server, "The rate ignores an earlier pause, and falls once arrivals stop") {
    serve(10, calm, 100ms);
    serve(1, calm, 10s);
    serve(10, calm, 20ms);
    CHECK(traffic().rate_hz == Approx(50));
    now += 300ms;
    update(0);
    CHECK(traffic().rate_hz == Approx(50));
    now += 5s;
    update(0);
    CHECK(traffic().rate_hz < 1);
}

TEST_CASE_METHOD(Server, "A relative deadline waits for the latency, and applies to the usual kind alone") {
    slo.factor = 1.5;
    serve(2, calm);
    CHECK_FALSE(traffic().deadline.has_value());
    serve(10, calm);
    CHECK(traffic().deadline == 3ms);
    serve(2, {.length = 1s, .kind = 2});
    serve(3, contended(3100us));
    CHECK(misses == 3);
    slo = {};
    update(0);
    CHECK_FALSE(traffic().deadline.has_value());
}

TEST_CASE_METHOD(Server, "Misses lower the trust to a floor, and met deadlines restore it slowly") {
    slo.time = 3ms;
    serve(10, calm);
    CHECK(traffic().trust == Traffic{}.trust);
    serve(20, contended(4ms));
    update(0);
    CHECK(misses == 20);
    const double lowest = traffic().trust;
    CHECK((lowest > 0 && lowest < Traffic{}.trust / 2));
    serve(50, calm);
    CHECK((traffic().trust > lowest && traffic().trust < Traffic{}.trust / 2));
}

TEST_CASE_METHOD(Server, "Each burst of a request pays for its switches, and its host work takes nothing") {
    slo.time = 20ms;
    Burst second = calm;
    second.start = 12ms;
    Burst first = calm;
    first.held = second.held = 2ms;
    serve(40, joined(first, second), 33ms);
    CHECK((traffic().latency == 14ms && traffic().bursts == 2));
    CHECK(traffic().slack() == 3ms - traffic().switch_cost);
    CHECK(traffic().hold() == 4ms + 4 * traffic().switch_cost);
}

TEST_CASE_METHOD(Server, "Only a deadline with room for every time slice needs no holding") {
    serve(10, calm);
    CHECK_FALSE(estimator.safe_without_holding(1).has_value());
    slo.time = 6ms;
    update(0);
    CHECK(estimator.safe_without_holding(1) == 2ms + time_slice + traffic().switch_cost);
    CHECK_FALSE(estimator.safe_without_holding(2).has_value());

    Burst heavier = calm;
    SECTION("with more waits") {
        heavier.waits = 2;
    }
    SECTION("with more than a slice of work") {
        heavier.gpu_time = time_slice + 1us;
    }
    serve(1, heavier);
    CHECK_FALSE(estimator.safe_without_holding(1).has_value());
}

TEST_CASE_METHOD(Server, "What a burst asks of the GPU is remembered while it is not profiled") {
    slo.time = 6ms;
    Burst unprofiled = calm;
    unprofiled.gpu_time = 0ns;
    serve(10, unprofiled);
    serve(10, calm);
    serve(40, unprofiled);
    CHECK(estimator.safe_without_holding(1).has_value());
}

TEST_CASE_METHOD(Server, "A deadline must have room for the rarer, long requests too") {
    slo.time = 20ms;
    serve(30, calm);
    serve(2, {.length = 19ms, .gpu_time = 19ms, .kind = 2, .waits = 19});  // Short ones, in a queue.
    CHECK(estimator.safe_without_holding(1).has_value());
    serve(2, {.length = 19ms, .gpu_time = 19ms, .kind = 3, .waits = 1});
    CHECK_FALSE(estimator.safe_without_holding(1).has_value());
}

TEST_CASE_METHOD(Server, "Requests that all differ in size are judged together") {
    slo.factor = 2;
    serve(8, {.length = 50us, .gpu_time = 40us, .kind = 1});  // Loading.
    for (int size = 0; size < 70; ++size) {
        serve(1, {.length = 3ms + size % 3 * 1ms, .kind = static_cast<std::uint64_t>(100 + size)});
    }
    CHECK(traffic().latency == 4ms);
    misses = 0;
    serve(1, {.length = 9ms, .kind = 200});
    serve(1, {.length = 7ms, .kind = 201});
    CHECK(misses == 1);
}

TEST_CASE_METHOD(Server, "Streams that overlap take the GPU only once") {
    serve(40, {.length = 3ms, .gpu_time = 6ms, .held = 3ms, .kind = 1});
    CHECK(traffic().taken == 3ms);
    serve(70, {.length = 7ms, .gpu_time = 6ms, .kind = 1, .time_sliced = true, .waited = 4ms});
    CHECK(traffic().taken == 3ms);
}

}  // namespace
}  // namespace deft::predictor
