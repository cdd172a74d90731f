#include "tests/sim/capture.hpp"

#include <algorithm>
#include <utility>

#include "tests/sim/entry.hpp"
#include "tests/sim/graph.hpp"
#include "tests/sim/stream.hpp"

namespace deft::sim {
namespace {

void violate_all(const std::function<bool(const Capture&)>& concerned, CUresult result) {
    bool any = false;
    for (Capture* capture : driver().captures) {
        if (concerned(*capture)) {
            capture->invalid = true;
            any = true;
        }
    }
    require(!any, result);
}

bool would_join_implicitly(const Stream& stream, const Capture& capture) {
    return stream.kind == Stream::Kind::legacy &&
           std::ranges::any_of(capture.streams, [&](const Stream* member) {
               return member->context == stream.context && member->kind == Stream::Kind::blocking;
           });
}

bool all_joined(const Graph& graph, Frontier reached) {
    for (std::size_t index = graph.nodes.size(); index-- > 0;) {
        if (!reached.contains(index)) {
            return false;
        }
        for (const Edge& edge : graph.nodes[index].parents) {
            reached.insert(edge.from);
        }
    }
    return true;
}

void begin(Stream& stream, CUstreamCaptureMode mode) {
    require(stream.kind != Stream::Kind::legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    require(stream.capture == nullptr, CUDA_ERROR_ILLEGAL_STATE);
    stream.capture = new Capture{.mode = mode, .thread = &this_thread(), .streams = {&stream}};
    stream.frontier.clear();
    driver().captures.push_back(stream.capture);
}

void finish(Capture& capture) {
    for (Stream* member : capture.streams) {
        member->capture = nullptr;
    }
    capture.ended = true;
    std::erase(driver().captures, &capture);
}

void end(Stream& stream, CUgraph* graph) {
    *graph = nullptr;
    require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    Capture& capture = *stream.capture;
    if (&stream != capture.streams.front()) {
        violate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    }
    finish(capture);
    require(!capture.invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    require(all_joined(capture.graph, stream.frontier), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    require(capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.thread == &this_thread(),
            CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    *graph = publish(capture.graph);
}

CUstreamCaptureStatus status_of(const Stream& stream) {
    require(
        std::ranges::none_of(driver().captures,
                             [&](const Capture* capture) { return would_join_implicitly(stream, *capture); }),
        CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    if (stream.capture == nullptr) {
        return CU_STREAM_CAPTURE_STATUS_NONE;
    }
    return stream.capture->invalid ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

}  // namespace

void violate(Capture& capture, CUresult result) {
    capture.invalid = true;
    fail(result);
}

Capture* live_capture(const Stream& stream) {
    violate_all([&](const Capture& capture) { return would_join_implicitly(stream, capture); },
                CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    require(stream.capture == nullptr || !stream.capture->invalid, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    return stream.capture;
}

void check_not_captured(const Stream& stream) {
    if (Capture* capture = live_capture(stream)) {
        violate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
}

void check_context_sync(const Context& context) {
    violate_all([&](const Capture& capture) { return capture.streams.front()->context == &context; },
                CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void check_unsafe_call() {
    const Thread& thread = this_thread();
    if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) {
        return;
    }
    violate_all(
        [&](const Capture& capture) {
            if (capture.thread == &thread) {
                return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
            }
            return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                   thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        },
        CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void abandon_captures(const Context& context) {
    std::erase_if(driver().captures,
                  [&](const Capture* capture) { return capture->streams.front()->context == &context; });
}

void abandon_capture_begun_on(const Stream& stream) {
    if (stream.capture != nullptr && stream.capture->streams.front() == &stream) {
        finish(*stream.capture);
    }
}

SIM_TWINS(cuStreamBeginCapture, 10000, cuStreamBeginCapture, _ptsz, (CUstream handle),
          { begin(stream_of(handle), CU_STREAM_CAPTURE_MODE_GLOBAL); })

SIM_TWINS(cuStreamBeginCapture, 10010, cuStreamBeginCapture_v2, _ptsz,
          (CUstream handle, CUstreamCaptureMode mode), { begin(stream_of(handle), mode); })

// Simpler than the real one: the capture ends in a new graph, and is not compared with the old.
SIM_TWINS(cuStreamBeginRecaptureToGraph, 13030, cuStreamBeginRecaptureToGraph, _ptsz,
          (CUstream handle, CUstreamCaptureMode mode, CUgraph graph, CUgraphRecaptureCallback, void*), {
              graph_of(graph);
              begin(stream_of(handle), mode);
          })

// No graphics API is simulated, so the stream goes on running its work.
SIM_TWINS(cuStreamBeginCaptureToCig, 13010, cuStreamBeginCaptureToCig, _ptsz,
          (CUstream handle, CUstreamCigCaptureParams*), { stream_of(handle); })

SIM_TWINS(cuStreamEndCapture, 10000, cuStreamEndCapture, _ptsz, (CUstream handle, CUgraph* graph),
          { end(stream_of(handle), graph); })

SIM_TWINS(cuStreamIsCapturing, 10000, cuStreamIsCapturing, _ptsz,
          (CUstream handle, CUstreamCaptureStatus* status), { *status = status_of(stream_of(handle)); })

SIM_ENTRY(cuThreadExchangeStreamCaptureMode, 10010, cuThreadExchangeStreamCaptureMode,
          (CUstreamCaptureMode * mode), { std::swap(*mode, this_thread().capture_mode); })

}  // namespace deft::sim
