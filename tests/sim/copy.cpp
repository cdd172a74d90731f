// Copies and fills. They keep their place in a stream but, as on a copy engine, need no time slice.
#include <algorithm>
#include <cstring>
#include <span>

#include "tests/sim/capture.hpp"
#include "tests/sim/engine.hpp"
#include "tests/sim/entry.hpp"
#include "tests/sim/memory.hpp"
#include "tests/sim/stream.hpp"

namespace deft::sim {
namespace {

using std::size_t;

constexpr size_t bytes_per_nanosecond = 25;

struct Copy {
    CUdeviceptr target;
    CUdeviceptr source;
    size_t width;
    size_t height = 1;
    size_t target_pitch = 0;
    size_t source_pitch = 0;
};

Copy copy_2d(const CUDA_MEMCPY2D& shape) {
    require(shape.srcMemoryType != CU_MEMORYTYPE_ARRAY && shape.dstMemoryType != CU_MEMORYTYPE_ARRAY,
            CUDA_ERROR_NOT_SUPPORTED);
    const CUdeviceptr target =
        shape.dstMemoryType == CU_MEMORYTYPE_HOST ? to_address(shape.dstHost) : shape.dstDevice;
    const CUdeviceptr source =
        shape.srcMemoryType == CU_MEMORYTYPE_HOST ? to_address(shape.srcHost) : shape.srcDevice;
    return {target + shape.dstY * shape.dstPitch + shape.dstXInBytes,
            source + shape.srcY * shape.srcPitch + shape.srcXInBytes,
            shape.WidthInBytes,
            shape.Height,
            shape.dstPitch,
            shape.srcPitch};
}

bool on_device(CUdeviceptr address) {
    const Allocation* const allocation = find_allocation(address, 1);
    return allocation != nullptr && allocation->kind == Allocation::Kind::device;
}

OperationPtr submit_copy(const Copy& copy, Stream& stream) {
    require(copy.target != 0 && copy.source != 0);
    for (const CUdeviceptr address : {copy.target, copy.source}) {
        require(find_allocation(address, 1) == nullptr || find_allocation(address, copy.width) != nullptr);
    }
    return submit(stream,
                  {.type = CU_GRAPH_NODE_TYPE_MEMCPY,
                   .duration = std::chrono::nanoseconds(copy.width * copy.height / bytes_per_nanosecond),
                   .effect = [copy] {
                       for (size_t row = 0; row < copy.height; ++row) {
                           std::memmove(to_pointer(copy.target + row * copy.target_pitch),
                                        to_pointer(copy.source + row * copy.source_pitch), copy.width);
                       }
                   }});
}

/// With pageable memory on either side, even an asynchronous copy blocks.
void copy_async(const Copy& copy, CUstream stream) {
    const OperationPtr operation = submit_copy(copy, stream_of(stream));
    if (operation &&
        (find_allocation(copy.target, 1) == nullptr || find_allocation(copy.source, 1) == nullptr)) {
        wait_for({operation});
    }
}

/// Between two device buffers, even a synchronous copy does not block.
void copy_sync(const Copy& copy) {
    Stream& stream = stream_of(nullptr);
    check_not_captured(stream);
    const OperationPtr operation = submit_copy(copy, stream);
    if (!on_device(copy.target) || !on_device(copy.source)) {
        wait_for({operation});
    }
}

void copy_batch(const CUdeviceptr* targets, const CUdeviceptr* sources, const size_t* sizes, size_t count,
                CUstream stream) {
    require(stream_of(stream).kind != Stream::Kind::legacy);
    check_not_captured(stream_of(stream));
    for (size_t index = 0; index < count; ++index) {
        copy_async({targets[index], sources[index], sizes[index]}, stream);
    }
}

template <typename Value>
void fill(CUdeviceptr target, Value value, size_t width, CUstream stream, size_t height = 1,
          size_t pitch = 0) {
    require(height > 0 && find_allocation(target, (height - 1) * pitch + width * sizeof value) != nullptr);
    submit(stream_of(stream), {.type = CU_GRAPH_NODE_TYPE_MEMSET, .effect = [=] {
                                   for (size_t row = 0; row < height; ++row) {
                                       void* const start =
                                           device_access(target + row * pitch, width * sizeof value);
                                       std::fill_n(static_cast<Value*>(start), width, value);
                                   }
                               }});
}

}  // namespace

#define SIM_UNPACK(...) __VA_ARGS__

#define SIM_COPY(name, version, suffix, parameters, ...)                                                  \
    SIM_TWINS(name, version, name##suffix, _ptds, parameters, { copy_sync(__VA_ARGS__); })                \
    SIM_TWINS(name##Async, version, name##Async##suffix, _ptsz, (SIM_UNPACK parameters, CUstream stream), \
              { copy_async(__VA_ARGS__, stream); })

#define SIM_FILL(bits, Value)                                                                                \
    SIM_TWINS(cuMemsetD##bits, 3020, cuMemsetD##bits##_v2, _ptds,                                            \
              (CUdeviceptr target, Value value, size_t count), { fill(target, value, count, nullptr); })     \
    SIM_TWINS(cuMemsetD##bits##Async, 3020, cuMemsetD##bits##Async, _ptsz,                                   \
              (CUdeviceptr target, Value value, size_t count, CUstream stream),                              \
              { fill(target, value, count, stream); })                                                       \
    SIM_TWINS(cuMemsetD2D##bits, 3020, cuMemsetD2D##bits##_v2, _ptds,                                        \
              (CUdeviceptr target, size_t pitch, Value value, size_t width, size_t height),                  \
              { fill(target, value, width, nullptr, height, pitch); })                                       \
    SIM_TWINS(cuMemsetD2D##bits##Async, 3020, cuMemsetD2D##bits##Async, _ptsz,                               \
              (CUdeviceptr target, size_t pitch, Value value, size_t width, size_t height, CUstream stream), \
              { fill(target, value, width, stream, height, pitch); })

SIM_COPY(cuMemcpy, 4000, , (CUdeviceptr target, CUdeviceptr source, size_t size), {target, source, size})
SIM_COPY(cuMemcpyPeer, 4000, , (CUdeviceptr target, CUcontext, CUdeviceptr source, CUcontext, size_t size),
         {target, source, size})
SIM_COPY(cuMemcpyHtoD, 3020, _v2, (CUdeviceptr target, const void* source, size_t size),
         {target, to_address(source), size})
SIM_COPY(cuMemcpyDtoH, 3020, _v2, (void* target, CUdeviceptr source, size_t size),
         {to_address(target), source, size})
SIM_COPY(cuMemcpyDtoD, 3020, _v2, (CUdeviceptr target, CUdeviceptr source, size_t size),
         {target, source, size})
SIM_COPY(cuMemcpy2D, 3020, _v2, (const CUDA_MEMCPY2D* shape), copy_2d(*shape))

SIM_TWINS(cuMemcpy2DUnaligned, 3020, cuMemcpy2DUnaligned_v2, _ptds, (const CUDA_MEMCPY2D* shape),
          { copy_sync(copy_2d(*shape)); })

SIM_TWINS(cuMemcpyBatchAsync, 12080, cuMemcpyBatchAsync, _ptsz,
          (CUdeviceptr * targets, CUdeviceptr* sources, size_t* sizes, size_t count, CUmemcpyAttributes*,
           size_t*, size_t, size_t* failed, CUstream stream),
          {
              *failed = SIZE_MAX;
              copy_batch(targets, sources, sizes, count, stream);
          })

SIM_TWINS(cuMemcpyBatchAsync, 13000, cuMemcpyBatchAsync_v2, _ptsz,
          (CUdeviceptr * targets, CUdeviceptr* sources, size_t* sizes, size_t count, CUmemcpyAttributes*,
           size_t*, size_t, CUstream stream),
          { copy_batch(targets, sources, sizes, count, stream); })

SIM_TWINS(cuMemcpyWithAttributesAsync, 13020, cuMemcpyWithAttributesAsync, _ptsz,
          (CUdeviceptr target, CUdeviceptr source, size_t size, CUmemcpyAttributes*, CUstream stream),
          { copy_batch(&target, &source, &size, 1, stream); })

SIM_TWINS(cuMemcpy3DWithAttributesAsync, 13020, cuMemcpy3DWithAttributesAsync, _ptsz,
          (CUDA_MEMCPY3D_BATCH_OP * copy, unsigned long long, CUstream stream), {
              require(copy->extent.height == 1 && copy->extent.depth == 1, CUDA_ERROR_NOT_SUPPORTED);
              copy_batch(&copy->dst.op.ptr.ptr, &copy->src.op.ptr.ptr, &copy->extent.width, 1, stream);
          })

SIM_TWINS(cuFabricCpyBatchAsync, 13050, cuFabricCpyBatchAsync, _ptsz,
          (size_t count, CUDA_FABRIC_COPY_BATCH_OP* copies, unsigned long long, CUstream stream), {
              for (const CUDA_FABRIC_COPY_BATCH_OP& copy : std::span(copies, count)) {
                  copy_batch(&copy.dst.op.ptr.ptr, &copy.src.op.ptr.ptr, &copy.size, 1, stream);
              }
          })

SIM_FILL(8, unsigned char)
SIM_FILL(16, unsigned short)
SIM_FILL(32, unsigned)

}  // namespace deft::sim
