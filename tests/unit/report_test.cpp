#include <memory>

#include "report/diagnosis.hpp"
#include "report/timeline.hpp"
#include "tests/unit/catch.hpp"

namespace deft::report {
namespace {

using namespace std::chrono_literals;

const int first_stream = 0;
const int second_stream = 0;

Breakdown with_seconds(std::initializer_list<std::pair<Part, double>> parts) {
    Breakdown breakdown;
    GpuUse& use = breakdown.gpus.emplace_back();
    for (const auto& [part, seconds] : parts) {
        use.seconds[part] = seconds;
    }
    return breakdown;
}

TEST_CASE("host time counts as idle only once the queued work has run out") {
    Timeline timeline(0ms);
    timeline.add_work(&first_stream, 0ms, 4ms, false);
    timeline.add_call({10ms, 10ms});
    CHECK(timeline.totals().occupied == 4ms);
    CHECK(timeline.totals().idle[Part::launches] == 50us);
    CHECK(timeline.totals().idle[Part::cpu] == 6ms - 50us);
}

TEST_CASE("a short pause after a sync is the sync's fault, and a long one the host's") {
    const auto [pause, blamed] = GENERATE(std::pair(400us, 400us), std::pair(5000us, 0us));
    Timeline timeline(0ms);
    timeline.add_work(&first_stream, 0ms, 2ms, false);
    timeline.add_call({0ms, 2ms, Part::syncs, true});
    timeline.drain(&first_stream, 2ms);
    timeline.add_call({2ms + pause, 2ms + pause});
    CHECK(timeline.totals().idle[Part::syncs] == blamed);
}

TEST_CASE("the pause before a module is loaded is start-up") {
    Timeline timeline(0ms);
    timeline.add_call({500ms, 600ms, Part::start_up});
    CHECK(timeline.totals().idle[Part::start_up] == 600ms);
    CHECK(timeline.totals().idle[Part::cpu] == 0ms);
}

TEST_CASE("a hold that the table counts late is not launch overhead") {
    Timeline timeline(0ms);
    timeline.add_call({0ms, 500ms});
    timeline.add_call({500ms, 500ms});
    timeline.add_call({500ms, 500ms}, 490ms);
    CHECK(timeline.totals().idle[Part::launches] == 10ms);
    CHECK(timeline.totals().occupied == 490ms);
}

TEST_CASE("work that overlaps in two streams is covered once") {
    Timeline timeline(0ms);
    timeline.add_work(&first_stream, 0ms, 4ms, false);
    timeline.add_work(&second_stream, 1ms, 5ms, false);
    CHECK(timeline.totals().kernels_summed == 9ms);
    CHECK(timeline.totals().kernels_covered == 6ms);
}

TEST_CASE("a sync cuts an estimate that was too long") {
    Timeline timeline(0ms);
    timeline.add_work(&first_stream, 0ms, 100ms, false);
    timeline.add_call({0ms, 2ms, Part::syncs, true});
    timeline.drain(nullptr, 2ms);
    timeline.add_call({50ms, 50ms});
    CHECK(timeline.totals().occupied == 2ms);
}

TEST_CASE("a finished sample cuts the estimates before it, and keeps those after it") {
    Timeline timeline(0ms);
    timeline.add_work(&first_stream, 0ms, 100ms, false);
    const nanoseconds mark = timeline.work_added();
    timeline.add_work(&first_stream, 1ms, 5ms, false);
    timeline.has_passed(&first_stream, mark, 2ms);
    timeline.add_call({50ms, 50ms});
    CHECK(timeline.totals().occupied == 7ms);
}

TEST_CASE("a finished sample leaves another stream's work, and a wait for it") {
    Timeline timeline(0ms);
    timeline.add_work(&second_stream, 0ms, 20ms, false);
    timeline.add_work(&first_stream, 0ms, 1ms, false);
    const nanoseconds mark = timeline.work_added();
    timeline.delay(&first_stream, 20ms);
    timeline.add_work(&first_stream, 1ms, 5ms, false);
    timeline.has_passed(&first_stream, mark, 2ms);
    CHECK(timeline.finish_of(&first_stream) == 25ms);
    CHECK(timeline.finish_of(&second_stream) == 20ms);
}

TEST_CASE("a recording full of garbage still splits the wall time") {
    const auto recording = std::make_unique<Recording>();
    recording->gpus.used = recording->work.used = recording->syncs.used = UINT64_MAX;
    recording->gpus.items[0].counts.launches = 1;
    recording->gpus.items[0].totals.occupied = 1h;
    recording->gpus.items[0].totals.idle[Part::cpu] = -1h;
    recording->work.items[0] = {{}, UINT32_MAX, 0, 1, 1, 1ms, 1ms};
    recording->syncs.items[0].frames.add()->module = UINT64_MAX;
    Breakdown breakdown;
    breakdown.wall_seconds = 2;
    breakdown.add(*recording);
    REQUIRE(breakdown.gpus.size() == 1);
    CHECK(breakdown.gpus[0].seconds[Part::busy] == 2);
    CHECK(breakdown.kernels.empty());
}

TEST_CASE("start-up is never the cause") {
    CHECK_FALSE(diagnose(with_seconds({{Part::start_up, 20}, {Part::busy, 1}})).cause);
    CHECK(diagnose(with_seconds({{Part::start_up, 20}, {Part::busy, 2}, {Part::syncs, 1}})).cause ==
          Part::syncs);
    CHECK_FALSE(diagnose({}).cause);
}

TEST_CASE("a busy GPU is advised mixed precision only for fp32 products") {
    Breakdown breakdown = with_seconds({{Part::busy, 1}});
    breakdown.kernels = {{"sm90_xmma_gemm_bf16bf16_bf16f32", 1, 1.0}};
    CHECK(diagnose(breakdown).advice.empty());
    breakdown.kernels = {{"ampere_sgemm_128x64_nn", 1, 1.0}};
    CHECK(diagnose(breakdown).advice.at(0).starts_with("Try mixed precision"));
}

}  // namespace
}  // namespace deft::report
