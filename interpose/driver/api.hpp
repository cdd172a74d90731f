// The driver calls that Deft makes itself. They go straight to the driver, past every hook.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "interpose/driver/cuda.hpp"
#include "interpose/driver/loader.hpp"

namespace deft::driver {

template <typename Pointer>
class Function;

/// Looked up at its first call. One that the driver lacks returns CUDA_ERROR_NOT_FOUND.
template <typename... Args>
class Function<CUresult (*)(Args...)> {
public:
    explicit constexpr Function(const char* symbol) : symbol_(symbol) {}

    CUresult operator()(Args... args) {
        // Relaxed: the value points to code, which nobody writes.
        void* address = address_.load(std::memory_order_relaxed);
        if (address == nullptr) [[unlikely]] {
            address = resolve();
        }
        return reinterpret_cast<CUresult (*)(Args...)>(address)(args...);
    }

    void* resolve() {
        void* address = loader::driver_symbol(symbol_);
        if (address == nullptr) {
            address = reinterpret_cast<void*>(&missing);
        }
        address_.store(address, std::memory_order_relaxed);
        return address;
    }

private:
    static CUresult missing(Args... /*unused*/) { return CUDA_ERROR_NOT_FOUND; }

    const char* symbol_;
    std::atomic<void*> address_{nullptr};
};

// clang-format off
#define DEFT_DRIVER_FUNCTIONS(F) \
    F(context_current,       cuCtxGetCurrent,                   cuCtxGetCurrent_v4000) \
    F(context_push,          cuCtxPushCurrent_v2,               cuCtxPushCurrent_v4000) \
    F(context_pop,           cuCtxPopCurrent_v2,                cuCtxPopCurrent_v4000) \
    F(context_device,        cuCtxGetDevice,                    cuCtxGetDevice_v2000) \
    F(context_of_green,      cuCtxFromGreenCtx,                 cuCtxFromGreenCtx_v12040) \
    F(context_id,            cuCtxGetId,                        cuCtxGetId_v12000) \
    F(primary_context_retain, cuDevicePrimaryCtxRetain,         cuDevicePrimaryCtxRetain_v7000) \
    F(primary_context_release, cuDevicePrimaryCtxRelease_v2,    cuDevicePrimaryCtxRelease_v11000) \
    F(primary_context_state, cuDevicePrimaryCtxGetState,        cuDevicePrimaryCtxGetState_v7000) \
    F(device_count,          cuDeviceGetCount,                  cuDeviceGetCount_v2000) \
    F(device_uuid,           cuDeviceGetUuid_v2,                cuDeviceGetUuid_v11040) \
    F(device_name,           cuDeviceGetName,                   cuDeviceGetName_v2000) \
    F(function_name,         cuFuncGetName,                     cuFuncGetName_v12030) \
    F(kernel_name,           cuKernelGetName,                   cuKernelGetName_v12030) \
    F(device_attribute,      cuDeviceGetAttribute,              cuDeviceGetAttribute_v2000) \
    F(stream_contexts,       cuStreamGetCtx_v2,                 cuStreamGetCtx_v12050) \
    F(stream_context_v1,     cuStreamGetCtx,                    cuStreamGetCtx_v9020) \
    F(stream_id,             cuStreamGetId,                     cuStreamGetId_v12000) \
    F(stream_query,          cuStreamQuery,                     cuStreamQuery_v2000) \
    F(stream_capture_status, cuStreamIsCapturing,               cuStreamIsCapturing_v10000) \
    F(stream_memory_operations, cuStreamBatchMemOp_v2,          cuStreamBatchMemOp_v11070) \
    F(stream_write_word,     cuStreamWriteValue32_v2,           cuStreamWriteValue32_v11070) \
    F(stream_create_with_priority, cuStreamCreateWithPriority,  cuStreamCreateWithPriority_v5050) \
    F(driver_version,        cuDriverGetVersion,                cuDriverGetVersion_v2020) \
    F(stream_create,         cuStreamCreate,                    cuStreamCreate_v2000) \
    F(exchange_capture_mode, cuThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode_v10010) \
    F(event_create,          cuEventCreate,                     cuEventCreate_v2000) \
    F(event_record,          cuEventRecord,                     cuEventRecord_v2000) \
    F(event_query,           cuEventQuery,                      cuEventQuery_v2000) \
    F(event_elapsed_time,    cuEventElapsedTime,                cuEventElapsedTime_v2000) \
    F(event_destroy,         cuEventDestroy_v2,                 cuEventDestroy_v4000) \
    F(host_register,         cuMemHostRegister_v2,              cuMemHostRegister_v6050) \
    F(host_device_pointer,   cuMemHostGetDevicePointer_v2,      cuMemHostGetDevicePointer_v3020) \
    F(pointer_attributes,    cuPointerGetAttributes,            cuPointerGetAttributes_v7000) \
    F(stream_wait_event,     cuStreamWaitEvent,                 cuStreamWaitEvent_v3020) \
    F(device_total_memory,   cuDeviceTotalMem_v2,               cuDeviceTotalMem_v3020) \
    F(device_pool,           cuDeviceGetMemPool,                cuDeviceGetMemPool_v11020) \
    F(pool_attribute,        cuMemPoolGetAttribute,             cuMemPoolGetAttribute_v11020) \
    F(pool_trim,             cuMemPoolTrimTo,                   cuMemPoolTrimTo_v11020) \
    F(pool_create,           cuMemPoolCreate,                   cuMemPoolCreate_v11020) \
    F(pool_destroy,          cuMemPoolDestroy,                  cuMemPoolDestroy_v11020) \
    F(allocate_from_pool,    cuMemAllocFromPoolAsync,           cuMemAllocFromPoolAsync_v11020) \
    F(fill_bytes,            cuMemsetD8Async,                   cuMemsetD8Async_v3020) \
    F(memory_free,           cuMemFree_v2,                      cuMemFree_v3020) \
    F(memory_free_async,     cuMemFreeAsync,                    cuMemFreeAsync_v11020) \
    F(event_synchronize,     cuEventSynchronize,                cuEventSynchronize_v2000) \
    F(default_pool,          cuDeviceGetDefaultMemPool,         cuDeviceGetDefaultMemPool_v11020) \
    F(array_create,          cuArray3DCreate_v2,                cuArray3DCreate_v3020) \
    F(array_destroy,         cuArrayDestroy,                    cuArrayDestroy_v2000) \
    F(mipmapped_create,      cuMipmappedArrayCreate,            cuMipmappedArrayCreate_v5000) \
    F(mipmapped_destroy,     cuMipmappedArrayDestroy,           cuMipmappedArrayDestroy_v5000) \
    F(handle_granularity,    cuMemGetAllocationGranularity,     cuMemGetAllocationGranularity_v10020) \
    F(handle_release,        cuMemRelease,                      cuMemRelease_v10020) \
    F(handle_create,         cuMemCreate,                       cuMemCreate_v10020) \
    F(address_reserve,       cuMemAddressReserve,               cuMemAddressReserve_v10020) \
    F(address_free,          cuMemAddressFree,                  cuMemAddressFree_v10020) \
    F(memory_map,            cuMemMap,                          cuMemMap_v10020) \
    F(memory_unmap,          cuMemUnmap,                        cuMemUnmap_v10020) \
    F(memory_set_access,     cuMemSetAccess,                    cuMemSetAccess_v10020) \
    F(memory_info,           cuMemGetInfo_v2,                   cuMemGetInfo_v3020) \
    F(host_unregister,       cuMemHostUnregister,               cuMemHostUnregister_v4000) \
    F(copy_to_host,          cuMemcpyDtoHAsync_v2,              cuMemcpyDtoHAsync_v3020) \
    F(copy_to_device,        cuMemcpyHtoDAsync_v2,              cuMemcpyHtoDAsync_v3020) \
    F(copy_in_device,        cuMemcpyDtoDAsync_v2,              cuMemcpyDtoDAsync_v3020) \
    F(stream_synchronize,    cuStreamSynchronize,               cuStreamSynchronize_v2000) \
    F(context_synchronize,   cuCtxSynchronize,                  cuCtxSynchronize_v2000) \
    F(context_record_event,  cuCtxRecordEvent,                  cuCtxRecordEvent_v12050) \
    F(node_allocation,       cuGraphMemAllocNodeGetParams,      cuGraphMemAllocNodeGetParams_v11040) \
    F(graph_memory_attribute, cuDeviceGetGraphMemAttribute,     cuDeviceGetGraphMemAttribute_v11040) \
    F(graph_memory_trim,     cuDeviceGraphMemTrim,              cuDeviceGraphMemTrim_v11040) \
    F(graph_clone,           cuGraphClone,                      cuGraphClone_v10000) \
    F(graph_destroy,         cuGraphDestroy,                    cuGraphDestroy_v10000) \
    F(graph_nodes,           cuGraphGetNodes,                   cuGraphGetNodes_v10000) \
    F(graph_add_gate,        cuGraphAddBatchMemOpNode,          cuGraphAddBatchMemOpNode_v11070) \
    F(graph_add_event,       cuGraphAddEventRecordNode,         cuGraphAddEventRecordNode_v11010) \
    F(graph_add_edges,       cuGraphAddDependencies_v2,         cuGraphAddDependencies_v12030) \
    F(graph_remove_edges,    cuGraphRemoveDependencies_v2,      cuGraphRemoveDependencies_v12030) \
    F(graph_instantiate,     cuGraphInstantiateWithFlags,       cuGraphInstantiateWithFlags_v11040) \
    F(executable_update,     cuGraphExecUpdate_v2,              cuGraphExecUpdate_v12000) \
    F(executable_destroy,    cuGraphExecDestroy,                cuGraphExecDestroy_v10000) \
    F(node_type,             cuGraphNodeGetType,                cuGraphNodeGetType_v10000) \
    F(node_parents,          cuGraphNodeGetDependencies_v2,     cuGraphNodeGetDependencies_v12030) \
    F(node_child_graph,      cuGraphChildGraphNodeGetGraph,     cuGraphChildGraphNodeGetGraph_v10000) \
    F(node_in_clone,         cuGraphNodeFindInClone,            cuGraphNodeFindInClone_v10000) \
    F(node_enable,           cuGraphNodeSetEnabled,             cuGraphNodeSetEnabled_v11060) \
    F(set_any_node,          cuGraphNodeSetParams,              cuGraphNodeSetParams_v12020) \
    F(set_kernel_node_v1,    cuGraphKernelNodeSetParams,        cuGraphKernelNodeSetParams_v10000) \
    F(set_kernel_node,       cuGraphKernelNodeSetParams_v2,     cuGraphKernelNodeSetParams_v12000) \
    F(set_copy_node,         cuGraphMemcpyNodeSetParams,        cuGraphMemcpyNodeSetParams_v10000) \
    F(set_fill_node,         cuGraphMemsetNodeSetParams,        cuGraphMemsetNodeSetParams_v10000) \
    F(set_host_node,         cuGraphHostNodeSetParams,          cuGraphHostNodeSetParams_v10000) \
    F(set_batch_node,        cuGraphBatchMemOpNodeSetParams,    cuGraphBatchMemOpNodeSetParams_v11070) \
    F(set_record_node,       cuGraphEventRecordNodeSetEvent,    cuGraphEventRecordNodeSetEvent_v11010) \
    F(set_wait_node,         cuGraphEventWaitNodeSetEvent,      cuGraphEventWaitNodeSetEvent_v11010) \
    F(set_signal_node,       cuGraphExternalSemaphoresSignalNodeSetParams, cuGraphExternalSemaphoresSignalNodeSetParams_v11020) \
    F(set_semaphore_node,    cuGraphExternalSemaphoresWaitNodeSetParams,   cuGraphExternalSemaphoresWaitNodeSetParams_v11020) \
    F(get_limit,             cuCtxGetLimit,                     cuCtxGetLimit_v3010) \
    F(set_limit,             cuCtxSetLimit,                     cuCtxSetLimit_v3010) \
    F(module_load,           cuModuleLoadData,                  cuModuleLoadData_v2000) \
    F(module_function,       cuModuleGetFunction,               cuModuleGetFunction_v2000) \
    F(launch_kernel,         cuLaunchKernel,                    cuLaunchKernel_v4000) \
    F(stream_destroy,        cuStreamDestroy_v2,                cuStreamDestroy_v4000) \
    F(process_lock,          cuCheckpointProcessLock,           cuCheckpointProcessLock_v12080) \
    F(process_checkpoint,    cuCheckpointProcessCheckpoint,     cuCheckpointProcessCheckpoint_v12080) \
    F(process_restore,       cuCheckpointProcessRestore,        cuCheckpointProcessRestore_v12080) \
    F(process_unlock,        cuCheckpointProcessUnlock,         cuCheckpointProcessUnlock_v12080) \
    F(error_name,            cuGetErrorName,                    cuGetErrorName_v6000)
// clang-format on

#define DEFT_DECLARE(name, symbol, type) inline constinit Function<PFN_##type> name{#symbol};
DEFT_DRIVER_FUNCTIONS(DEFT_DECLARE)
#undef DEFT_DECLARE

/// Looks all of them up, once. A lookup takes the loader's lock, so none may happen under a lock of Deft's:
/// a library's constructor may call a hook while its thread holds the loader's.
void resolve_all();

const char* describe(CUresult result);

/// "GPU-" and its UUID. A MIG instance has its own, and so a table of its own. Throws std::runtime_error.
std::string uuid_of(CUdevice device);

std::string model_of(CUdevice device);

/// False for a stream in a capture, valid or not, for the legacy stream while a capture forbids its use, and
/// for a stream that the driver rejects. Asking never disturbs a capture.
inline bool runs_work(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return stream_capture_status(stream, &status) == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_NONE;
}

/// Negative if `end` came first; empty if either has not been reached.
inline std::optional<std::chrono::nanoseconds> time_between(CUevent start, CUevent end) {
    float ms = 0;
    if (event_elapsed_time(&ms, start, end) != CUDA_SUCCESS) {
        return std::nullopt;
    }
    return std::chrono::nanoseconds(static_cast<std::int64_t>(ms * 1e6));
}

/// For a stream of a green context, it gives the handle that cuCtxFromGreenCtx does.
CUresult stream_context(CUstream stream, CUcontext* context);

/// Takes either kind of handle, as a launch does. Null before CUDA 12.3, which names neither.
inline const char* name_of(CUfunction function) {
    const char* name = nullptr;
    const bool named = function_name(&name, function) == CUDA_SUCCESS ||
                       kernel_name(&name, reinterpret_cast<CUkernel>(function)) == CUDA_SUCCESS;
    return named ? name : nullptr;
}

/// 0 for one that the driver does not know.
inline int attribute_of(CUdevice device, CUdevice_attribute attribute) {
    int value = 0;
    return device_attribute(&value, attribute, device) == CUDA_SUCCESS ? value : 0;
}

inline CUcontext current_context() {
    CUcontext context = nullptr;
    context_current(&context);
    return context;
}

/// Such a handle names a stream of the calling thread's context.
inline bool is_default_stream(CUstream stream) {
    return stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/// Surrounds Deft's own calls: makes `context` current, and the thread's capture mode relaxed. In any other
/// mode a query or a registration would invalidate a capture on some unrelated stream.
class Scope {
public:
    explicit Scope(CUcontext context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

private:
    CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
    bool exchanged_;
    bool pushed_;
};

}  // namespace deft::driver
