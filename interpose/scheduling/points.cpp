#include "interpose/scheduling/points.hpp"

#include <algorithm>
#include <cstddef>
#include <thread>

#include "interpose/driver/api.hpp"
#include "interpose/scheduling/settings.hpp"
#include "shm/clock.hpp"
#include "shm/gates.hpp"

namespace deft::scheduling {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
constexpr auto relaxed = std::memory_order_relaxed;

// What work of unknown duration counts as in the minimum share.
constexpr nanoseconds typical_kernel = 50us;
// A report takes the GPU about 2 µs, so not every gate carries one.
constexpr std::uint32_t report_every_us = 500;

/// Waits for the stream's work, but not for long: a kernel may be waiting for a launch that comes later.
/// Each wait in vain halves the next, so such a stream stalls for about 100 ms in all.
void drain(Stream& stream) {
    constexpr unsigned hopeless = 16;
    const unsigned given_up = stream.waits_given_up.load(relaxed);
    const nanoseconds patience = nanoseconds(50ms) / (1U << given_up);
    const nanoseconds start = shm::now();
    while (driver::stream_query(stream.handle) == CUDA_ERROR_NOT_READY) {
        const nanoseconds waited = shm::now() - start;
        if (waited > patience) {
            stream.waits_given_up.store(std::min(given_up + 1, hopeless), relaxed);
            return;
        }
        // The GPU is idle from the end of the work until this notices, so it sleeps only in a long wait.
        if (waited < 2ms) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(20us);
        }
    }
    stream.waits_given_up.store(0, relaxed);
}

}  // namespace

Sampler::Sample* PointPlacer::before(Stream& stream, predictor::WorkKey work, bool alone) {
    const driver::Scope scope(stream.context.handle);
    Sampler& sampler = *stream.context.sampler;
    if (stream.drained()) {
        stream.spacer.restart();
        sampler.collect();
    }
    // Libraries launch one function with one shape for problems of many sizes. What ran before tells them
    // apart.
    const predictor::WorkKey key = predictor::combine(work, stream.previous_work.load(relaxed) >> 1U);
    stream.previous_work.store(work, relaxed);
    const auto estimate = sampler.profile().estimate(key);

    const bool due = stream.spacer.point_before(spacing_, estimate.duration, alone);
    if (due) {
        membership_.slot().points.fetch_add(1, relaxed);
        if (uses_gates()) {
            place_gate(stream);
        }
    }
    if (!uses_gates()) {  // Also when that gate has just failed.
        if (due) {
            place_sync_point(stream);
        }
        if (!membership_.gate().open()) {
            shm::wait_at_gate(membership_.slot());
        }
    }
    work_submitted_ns_.fetch_add(estimate.duration.value_or(typical_kernel).count(), relaxed);
    return passing_through.load(relaxed) ? nullptr
                                         : sampler.begin(stream.handle, key, estimate.needs_samples);
}

void PointPlacer::place_gate(Stream& stream) {
    const CUdeviceptr slot = stream.context.slot_address;
    CUresult result = CUDA_SUCCESS;
    if (const std::uint32_t work = work_submitted_us();
        work - work_reported_us_.load(relaxed) >= report_every_us) {
        work_reported_us_.store(work, relaxed);
        result = driver::stream_write_value(stream.handle, slot + offsetof(shm::Slot, work_done_us), work, 0);
    }
    if (result == CUDA_SUCCESS) {
        result = driver::stream_wait_value(stream.handle, slot + offsetof(shm::Slot, gate),
                                           shm::Gate::open_bit, CU_STREAM_WAIT_VALUE_AND);
    }
    if (result != CUDA_SUCCESS) {
        // A context that a kernel has broken fails every call, which says nothing about gates.
        const CUresult health = driver::stream_query(stream.handle);
        if (health == CUDA_SUCCESS || health == CUDA_ERROR_NOT_READY) {
            fall_back_to_sync("waiting on host memory", result,
                              "gates need a driver with stream memory operations");
        }
    }
}

void PointPlacer::place_sync_point(Stream& stream) {
    const std::uint32_t work = work_submitted_us();
    drain(stream);
    membership_.slot().work_done_us.store(work, relaxed);
}

std::uint32_t PointPlacer::work_submitted_us() const {
    return static_cast<std::uint32_t>(work_submitted_ns_.load(relaxed) / 1000);
}

void PointPlacer::use_sync_points() {
    sync_mode_.store(true, relaxed);
    membership_.slot().sync_mode.store(1, relaxed);
}

void PointPlacer::fall_back_to_sync(std::string_view failed_step, CUresult result, std::string_view fix) {
    static constinit std::atomic<bool> warned{false};
    use_sync_points();
    if (!warned.exchange(true)) {
        log(LogLevel::warn, "using sync points, which cost more than gates: {} failed with {}; {}",
            failed_step, driver::describe(result), fix);
    }
}

}  // namespace deft::scheduling
