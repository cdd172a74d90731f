#include "interpose/scheduling/stream.hpp"

#include <algorithm>
#include <utility>

#include "interpose/driver/api.hpp"

namespace deft::scheduling {
namespace {

using scheduler::Progress;
using std::chrono::nanoseconds;

bool has_happened(CUevent event) {
    return event == nullptr || driver::event_query(event) != CUDA_ERROR_NOT_READY;
}

void destroy_event(CUevent event) {
    if (event != nullptr) {
        driver::event_destroy(event);
    }
}

bool has_run_dry(CUstream stream) {
    // Asked although no capture is counted, since a newer driver may have a new way to begin one.
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return driver::stream_capture_status(stream, &status) != CUDA_SUCCESS ||
           (status == CU_STREAM_CAPTURE_STATUS_NONE && driver::stream_query(stream) != CUDA_ERROR_NOT_READY);
}

}  // namespace

void OutsideWait::destroy() const {
    destroy_event(reached);
    destroy_event(passed);
}

void Stream::mark() {
    const driver::Scope scope(context.handle);
    const nanoseconds covered = queue.submitted();
    if (marker != nullptr && driver::runs_work(handle)) {
        driver::event_record(marker, handle);
    }
    // Also without a new record: better idle too early than active for ever.
    for (nanoseconds seen = marked.load(); seen < covered && !marked.compare_exchange_weak(seen, covered);) {
    }
}

bool Stream::needs_mark() const {
    return handle != CU_STREAM_LEGACY && thread == nullptr && !queue.drained() &&
           marked.load() < queue.submitted();
}

void Stream::drop_passed_waits(scheduler::Meter& meter) {
    const auto open =
        std::ranges::find_if(waits, [](const OutsideWait& wait) { return !has_happened(wait.passed); });
    for (auto wait = waits.begin(); wait != open; ++wait) {
        meter.finish(queue, wait->work_before);
        wait->destroy();
    }
    waits.erase(waits.begin(), open);
}

Progress Stream::progress(scheduler::Meter& meter) {
    const nanoseconds submitted = queue.submitted();
    const driver::Scope scope(context.handle);
    drop_passed_waits(meter);
    if (!waits.empty()) {
        if (!has_happened(waits.front().reached)) {
            return Progress::working;
        }
        meter.finish(queue, waits.front().work_before);
        return queue.drained() ? Progress::finished : Progress::waiting;
    }
    const bool finished =
        marked.load() >= submitted
            ? has_happened(marker)
            : destroyed || (thread == nullptr && open_captures.load() == 0 && has_run_dry(handle));
    if (finished) {
        meter.finish(queue, submitted);
    }
    return finished ? Progress::finished : Progress::working;
}

bool Stream::is_empty(scheduler::Meter& meter) {
    const driver::Scope scope(context.handle);
    drop_passed_waits(meter);
    return waits.empty() && (thread != nullptr || has_run_dry(handle));
}

void Stream::destroy_events() {
    destroy_event(std::exchange(marker, nullptr));
    std::ranges::for_each(std::exchange(waits, {}), &OutsideWait::destroy);
}

}  // namespace deft::scheduling
