#include "tests/sim/stream.hpp"

#include <span>

#include "tests/sim/capture.hpp"
#include "tests/sim/engine.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/graph.hpp"
#include "tests/sim/memory.hpp"

namespace deft::sim {
namespace {

bool is_default(CUstream handle) {
    return handle == nullptr || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

/// The legacy stream and the blocking streams wait for each other.
bool waits_for(const Stream& stream, const Stream& other) {
    return (stream.kind == Stream::Kind::legacy && other.kind == Stream::Kind::blocking) ||
           (stream.kind == Stream::Kind::blocking && other.kind == Stream::Kind::legacy);
}

std::vector<OperationPtr> unfinished_work(CUstream handle) {
    const Stream& stream = stream_of(handle);
    check_not_captured(stream);
    check_unsafe_call();
    return engine_of(*stream.context).tails(*stream.context, [&](const Stream& other) {
        return &other == &stream || (stream.kind == Stream::Kind::legacy && waits_for(stream, other));
    });
}

void create(CUstream* handle, unsigned flags) {
    require(flags <= CU_STREAM_NON_BLOCKING);
    auto* const stream = new Stream;
    stream->kind = flags == CU_STREAM_NON_BLOCKING ? Stream::Kind::non_blocking : Stream::Kind::blocking;
    driver().live_objects.insert(stream);
    hand_out(handle, stream);
}

void destroy(CUstream handle) {
    require(!is_default(handle), CUDA_ERROR_INVALID_HANDLE);
    Stream& stream = stream_of(handle);
    abandon_capture_begun_on(stream);
    stream.destroyed = true;
    driver().live_objects.erase(handle);
}

Stream& stream_for_memop(CUstream handle, CUdeviceptr address) {
    require(!settings().no_memops, CUDA_ERROR_NOT_SUPPORTED);
    require(address % sizeof(std::uint32_t) == 0 &&
            find_allocation(address, sizeof(std::uint32_t)) != nullptr);
    return stream_of(handle);
}

bool satisfies(std::uint32_t word, std::uint32_t value, unsigned condition) {
    switch (condition) {
        case CU_STREAM_WAIT_VALUE_GEQ:
            return static_cast<std::int32_t>(word - value) >= 0;
        case CU_STREAM_WAIT_VALUE_EQ:
            return word == value;
        case CU_STREAM_WAIT_VALUE_AND:
            return (word & value) != 0;
        default:
            return ~(word | value) != 0;
    }
}

void wait_value(CUstream handle, CUdeviceptr address, std::uint32_t value, unsigned flags) {
    require(flags <= CU_STREAM_WAIT_VALUE_NOR);
    submit(stream_for_memop(handle, address),
           {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
            .until = [=] { return satisfies(device_word<std::uint32_t>(address), value, flags); }});
}

void write_value(CUstream handle, CUdeviceptr address, std::uint32_t value, unsigned flags) {
    require(flags == CU_STREAM_WRITE_VALUE_DEFAULT);
    Work work{.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
              .effect = [=] { device_word<std::uint32_t>(address) = value; }};
    work.writes_word = true;
    submit(stream_for_memop(handle, address), std::move(work));
}

void run_batch(CUstream handle, std::span<const CUstreamBatchMemOpParams> steps, unsigned flags) {
    require(flags == 0 && !steps.empty() && steps.size() < 256);
    for (const auto& step : steps) {
        if (step.operation == CU_STREAM_MEM_OP_WAIT_VALUE_32) {
            wait_value(handle, step.waitValue.address, step.waitValue.value, step.waitValue.flags);
        } else {
            require(step.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32, CUDA_ERROR_NOT_SUPPORTED);
            write_value(handle, step.writeValue.address, step.writeValue.value, step.writeValue.flags);
        }
    }
}

Node batch_node(const CUDA_BATCH_MEM_OP_NODE_PARAMS& batch) {
    require(!settings().no_memops, CUDA_ERROR_NOT_SUPPORTED);
    return {CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
            [steps = std::vector(batch.paramArray, batch.paramArray + batch.count), flags = batch.flags](
                Stream& stream) { run_batch(reinterpret_cast<CUstream>(&stream), steps, flags); }};
}

}  // namespace

Stream& stream_of(CUstream handle) {
    if (!is_default(handle)) {
        return object_of<Stream>(handle);
    }
    const bool per_thread =
        handle == nullptr ? this_thread().per_thread_call : handle == CU_STREAM_PER_THREAD;
    Stream*& stream = context_of().default_streams[per_thread ? &this_thread() : nullptr];
    if (stream == nullptr) {
        stream = new Stream;
        stream->kind = per_thread ? Stream::Kind::blocking : Stream::Kind::legacy;
    }
    return *stream;
}

Node node_for(const Work& work) {
    return {work.type, [work](Stream& stream) { submit(stream, work); }};
}

OperationPtr submit(Stream& stream, Work work, std::vector<OperationPtr> after) {
    if (Capture* capture = live_capture(stream)) {
        Node& node = capture->graph.nodes.emplace_back(node_for(work));
        for (const std::size_t parent : stream.frontier) {
            node.parents.push_back({parent});
        }
        stream.frontier = {capture->graph.nodes.size() - 1};
        return nullptr;
    }
    if (stream.queue.size() >= driver().queue_depth) {
        wait_for({stream.queue.front()});
    }
    Engine& engine = engine_of(*stream.context);
    const auto implied =
        engine.tails(*stream.context, [&](const Stream& other) { return waits_for(stream, other); });
    after.insert(after.end(), implied.begin(), implied.end());
    return engine.enqueue(stream, std::move(work), std::move(after));
}

SIM_ENTRY(cuStreamCreate, 2000, cuStreamCreate, (CUstream * handle, unsigned flags),
          { create(handle, flags); })

SIM_ENTRY(cuStreamCreateWithPriority, 5050, cuStreamCreateWithPriority,
          (CUstream * handle, unsigned flags, int), { create(handle, flags); })

SIM_ENTRY(cuStreamDestroy, 2000, cuStreamDestroy, (CUstream handle), { destroy(handle); })

SIM_ENTRY(cuStreamDestroy, 4000, cuStreamDestroy_v2, (CUstream handle), { destroy(handle); })

SIM_TWINS(cuStreamQuery, 2000, cuStreamQuery, _ptsz, (CUstream handle),
          { require(unfinished_work(handle).empty(), CUDA_ERROR_NOT_READY); })

SIM_TWINS(cuStreamSynchronize, 2000, cuStreamSynchronize, _ptsz, (CUstream handle),
          { wait_for(unfinished_work(handle)); })

SIM_TWINS(cuStreamGetCtx, 9020, cuStreamGetCtx, _ptsz, (CUstream handle, CUcontext* context), {
    Context* const found = stream_of(handle).context;
    require(found->primary == nullptr || settings().version >= 13000, CUDA_ERROR_NOT_SUPPORTED);
    hand_out(context, found);
})

SIM_TWINS(cuStreamGetCtx, 12050, cuStreamGetCtx_v2, _ptsz,
          (CUstream handle, CUcontext* context, CUgreenCtx* green), {
              Context* const found = stream_of(handle).context;
              hand_out(context, found->primary != nullptr ? found->primary : found);
              hand_out(green, found->primary != nullptr ? found : nullptr);
          })

SIM_TWINS(cuStreamGetFlags, 5050, cuStreamGetFlags, _ptsz, (CUstream handle, unsigned* flags), {
    *flags =
        stream_of(handle).kind == Stream::Kind::non_blocking ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
})

SIM_TWINS(cuStreamGetDevice, 12080, cuStreamGetDevice, _ptsz, (CUstream handle, CUdevice* device), {
    check_not_captured(stream_of(handle));
    *device = stream_of(handle).context->device;
})

SIM_TWINS(cuStreamGetId, 12000, cuStreamGetId, _ptsz, (CUstream handle, unsigned long long* id), {
    check_not_captured(stream_of(handle));
    *id = reinterpret_cast<std::uintptr_t>(&stream_of(handle));
})

SIM_TWINS(cuLaunchHostFunc, 10000, cuLaunchHostFunc, _ptsz, (CUstream handle, CUhostFn function, void* data),
          {
              submit(stream_of(handle),
                     {.type = CU_GRAPH_NODE_TYPE_HOST, .host_function = [=] { function(data); }});
          })

SIM_TWINS(cuStreamAddCallback, 5000, cuStreamAddCallback, _ptsz,
          (CUstream handle, CUstreamCallback function, void* data, unsigned), {
              check_not_captured(stream_of(handle));
              submit(stream_of(handle), {.host_function = [=] { function(handle, CUDA_SUCCESS, data); }});
          })

// The first version of the memory operations needs a kernel module option that is off by default.
SIM_TWINS(cuStreamWaitValue32, 8000, cuStreamWaitValue32, _ptsz,
          (CUstream, CUdeviceptr, cuuint32_t, unsigned), { fail(CUDA_ERROR_NOT_SUPPORTED); })

SIM_TWINS(cuStreamWriteValue32, 8000, cuStreamWriteValue32, _ptsz,
          (CUstream, CUdeviceptr, cuuint32_t, unsigned), { fail(CUDA_ERROR_NOT_SUPPORTED); })

SIM_TWINS(cuStreamWaitValue32, 11070, cuStreamWaitValue32_v2, _ptsz,
          (CUstream handle, CUdeviceptr address, cuuint32_t value, unsigned flags),
          { wait_value(handle, address, value, flags); })

SIM_TWINS(cuStreamWriteValue32, 11070, cuStreamWriteValue32_v2, _ptsz,
          (CUstream handle, CUdeviceptr address, cuuint32_t value, unsigned flags),
          { write_value(handle, address, value, flags); })

SIM_TWINS(cuStreamBatchMemOp, 11070, cuStreamBatchMemOp_v2, _ptsz,
          (CUstream handle, unsigned count, CUstreamBatchMemOpParams* steps, unsigned flags), {
              run_batch(handle, {steps, count}, flags);
          })

SIM_ENTRY(cuGraphAddBatchMemOpNode, 11070, cuGraphAddBatchMemOpNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode* parents, std::size_t count,
           const CUDA_BATCH_MEM_OP_NODE_PARAMS* batch),
          {
              *node = add_node(graph, {parents, count}, batch_node(*batch));
          })

}  // namespace deft::sim
