#include "predictor/delay_model.hpp"

#include "tests/unit/catch.hpp"
#include "tests/unit/workloads.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;

TEST_CASE("An empty workload delays nobody") {
    const PointPolicy policy;
    const Timeline timeline({}, &policy);
    CHECK(timeline.latency() == 0ns);
    CHECK(timeline.mean_wait(1ms) == 0ns);
    CHECK(timeline.chance_of_wait_over(0ns, 1ms) == 0);
    CHECK(timeline.wait_quantile(0.99, 1ms) == 0ns);
}

TEST_CASE("A point costs a GPU-bound process its GPU time, and a CPU-bound one its host time") {
    const PointPolicy gates{PointKind::gate, {1, 0ns}, {2us, 3us, 10us}};
    const PointPolicy syncs{PointKind::sync, gates.spacing, gates.costs};
    const auto added_us = [](const Workload& workload, const PointPolicy& policy) {
        return in_us(Timeline(workload, &policy).latency() - Timeline(workload, nullptr).latency());
    };
    CHECK(added_us(equal_kernels(1000, 100us), gates) == Approx(2000).epsilon(0.01));
    CHECK(added_us(equal_kernels(1000, 100us), syncs) == Approx(10'000).epsilon(0.01));
    CHECK(added_us(equal_kernels(1000, 2us, 50us), gates) == Approx(3000).epsilon(0.01));
}

TEST_CASE("A request waits for half a run, or for what time slicing leaves of a long one") {
    const PointPolicy policy{PointKind::gate, {4, 0ns}, {}};
    CHECK(in_us(Timeline(equal_kernels(400, 100us), &policy).mean_wait(5ms)) == Approx(200).epsilon(0.02));
    const Timeline endless(equal_kernels(1, 10s), nullptr);
    CHECK(in_us(endless.mean_wait(1ms)) == Approx(in_us(time_slice) / 2).epsilon(0.01));
    CHECK(in_us(endless.mean_wait(time_slice + 1ms)) == Approx(in_us(time_slice) * 1.5).epsilon(0.01));
    CHECK(endless.chance_of_wait_over(-1ns, 1ms) == 1);
}

TEST_CASE("Rivals that never pause leave a process its minimum share") {
    const PointPolicy policy;
    const Workload workload = equal_kernels(100, 100us);
    const std::vector rivals{make_rival(75, 10ms, 1000)};
    const double alone_us = in_us(Timeline(workload, &policy).latency());
    CHECK(in_us(shared_latency(workload, policy, {})) == alone_us);
    CHECK(in_us(shared_latency(workload, policy, rivals)) == Approx(100 * alone_us).epsilon(0.01));
}

TEST_CASE("A process's own misses grow with its latency and with its rivals' load") {
    const std::vector light{make_rival(75, 2ms, 30)};
    const std::vector heavy{make_rival(75, 2ms, 150)};
    CHECK(chance_of_own_miss(40ms, 50ms, {}) == 0);
    CHECK(chance_of_own_miss(51ms, 50ms, light) == 1);
    CHECK(chance_of_own_miss(10ms, 50ms, light) < 0.001);
    CHECK(chance_of_own_miss(40ms, 50ms, light) < chance_of_own_miss(45ms, 50ms, light));
    CHECK(chance_of_own_miss(40ms, 50ms, light) < 0.05);
    CHECK(chance_of_own_miss(40ms, 50ms, heavy) > 0.7);
}

}  // namespace
}  // namespace deft::predictor
