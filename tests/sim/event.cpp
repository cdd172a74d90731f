// Events: completion, timing, and the forks and joins of a capture.
#include <algorithm>

#include "tests/sim/capture.hpp"
#include "tests/sim/engine.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/graph.hpp"
#include "tests/sim/stream.hpp"

namespace deft::sim {
namespace {

struct Event : Owned {
    bool timed = true;
    std::vector<OperationPtr> marker;  ///< Empty until recorded outside a capture.
    Capture* capture = nullptr;        ///< Set if last recorded in a capture.
    Frontier frontier;
};

void record(CUevent handle, Stream& stream) {
    auto& event = object_of<Event>(handle);
    require(event.context == stream.context, CUDA_ERROR_INVALID_HANDLE);
    if (event.timed && event.context->spins == 2) {
        take_host_time(settings().event_delay);
    }
    event.capture = live_capture(stream);
    event.frontier = stream.frontier;
    event.marker = event.capture != nullptr ? std::vector<OperationPtr>{}
                                            : std::vector{submit(stream, {.timestamps = event.timed})};
}

/// The event, for a call that looks at its completion.
Event observe(CUevent handle) {
    const auto& event = object_of<Event>(handle);
    if (event.capture != nullptr) {
        violate(*event.capture, CUDA_ERROR_CAPTURED_EVENT);
    }
    check_unsafe_call();
    return event;
}

void require_done(const Event& event) {
    require(std::ranges::all_of(event.marker, &Operation::done), CUDA_ERROR_NOT_READY);
}

float elapsed_milliseconds(CUevent first, CUevent second) {
    const Event start = observe(first);
    const Event end = observe(second);
    require(start.timed && end.timed && !start.marker.empty() && !end.marker.empty() &&
                start.context == end.context,
            CUDA_ERROR_INVALID_HANDLE);
    require_done(start);
    require_done(end);
    return std::chrono::duration<float, std::milli>(end.marker.front()->end - start.marker.front()->end)
        .count();
}

void wait_event(Stream& stream, const Event& event, unsigned flags) {
    Capture* const capture = live_capture(stream);
    if (event.capture == nullptr) {
        if (capture != nullptr && flags != CU_EVENT_WAIT_EXTERNAL) {
            violate(*capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
        }
        submit(stream, {.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT}, event.marker);
        return;
    }
    require(!event.capture->ended);
    if (stream.kind == Stream::Kind::legacy) {
        violate(*event.capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    }
    if (capture == nullptr) {
        stream.capture = event.capture;
        stream.frontier.clear();
        event.capture->streams.push_back(&stream);
    } else if (capture != event.capture) {
        event.capture->invalid = true;
        violate(*capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
    }
    stream.frontier.insert(event.frontier.begin(), event.frontier.end());
}

}  // namespace

SIM_ENTRY(cuEventCreate, 2000, cuEventCreate, (CUevent * handle, unsigned flags), {
    auto* const event = new Event;
    event->timed = (flags & CU_EVENT_DISABLE_TIMING) == 0;
    driver().live_objects.insert(event);
    hand_out(handle, event);
})

SIM_ENTRY(cuEventDestroy, 4000, cuEventDestroy_v2, (CUevent handle), {
    object_of<Event>(handle).destroyed = true;
    driver().live_objects.erase(handle);
})

SIM_TWINS(cuEventRecord, 2000, cuEventRecord, _ptsz, (CUevent handle, CUstream stream),
          { record(handle, stream_of(stream)); })

SIM_TWINS(cuEventRecordWithFlags, 11010, cuEventRecordWithFlags, _ptsz,
          (CUevent handle, CUstream stream, unsigned flags), {
              require(flags == CU_EVENT_RECORD_DEFAULT, CUDA_ERROR_NOT_SUPPORTED);
              record(handle, stream_of(stream));
          })

SIM_ENTRY(cuCtxRecordEvent, 12050, cuCtxRecordEvent, (CUcontext handle, CUevent event_handle), {
    const Context& context = context_of(handle);
    auto& event = object_of<Event>(event_handle);
    require(event.context == &context, CUDA_ERROR_INVALID_HANDLE);
    check_context_sync(context);
    event.capture = nullptr;
    event.marker = engine_of(context).tails(context, [](const Stream&) { return true; });
})

SIM_ENTRY(cuEventQuery, 2000, cuEventQuery, (CUevent handle), { require_done(observe(handle)); })

SIM_ENTRY(cuEventSynchronize, 2000, cuEventSynchronize, (CUevent handle),
          { wait_for(observe(handle).marker); })

SIM_ENTRY(cuEventElapsedTime, 2000, cuEventElapsedTime, (float* milliseconds, CUevent start, CUevent end),
          { *milliseconds = elapsed_milliseconds(start, end); })

SIM_ENTRY(cuEventElapsedTime, 12080, cuEventElapsedTime_v2, (float* milliseconds, CUevent start, CUevent end),
          { *milliseconds = elapsed_milliseconds(start, end); })

SIM_TWINS(cuStreamWaitEvent, 3020, cuStreamWaitEvent, _ptsz,
          (CUstream stream, CUevent handle, unsigned flags),
          { wait_event(stream_of(stream), object_of<Event>(handle), flags); })

SIM_ENTRY(cuGraphAddEventRecordNode, 11010, cuGraphAddEventRecordNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode* parents, std::size_t count, CUevent event), {
              const auto run = [event](Stream& stream) { record(event, stream); };
              *node = add_node(graph, {parents, count}, Node{CU_GRAPH_NODE_TYPE_EVENT_RECORD, run});
          })

}  // namespace deft::sim
