// Every hook, once. Its exported symbol, its dlsym and cuGetProcAddress entries and its type come from here.
//
//   ONE(name, symbol suffix, version, handler)
//   BOTH(name, symbol suffix, version, per-thread suffix, per-thread version, handler)
//
// Versions are those of cudaTypedefs.h, so a wrong one does not compile. Handlers are in *handlers.hpp.
#pragma once

// clang-format off
#define DEFT_HOOK_LIST(ONE, BOTH) \
    /* Looking functions up */ \
    ONE(cuGetProcAddress, , 11030, LookUpFunction) \
    ONE(cuGetProcAddress, _v2, 12000, LookUpFunction) \
    /* Placement */ \
    ONE(cuInit, , 2000, Start) \
    /* Launches */ \
    BOTH(cuLaunchKernel, , 4000, _ptsz, 7000, Launch) \
    BOTH(cuLaunchKernelEx, , 11060, _ptsz, 11060, Launch) \
    BOTH(cuLaunchCooperativeKernel, , 9000, _ptsz, 9000, Launch) \
    ONE(cuLaunchCooperativeKernelMultiDevice, , 9000, LaunchOnMany) \
    ONE(cuLaunch, , 2000, Launch) \
    ONE(cuLaunchGrid, , 2000, Launch) \
    ONE(cuLaunchGridAsync, , 2000, Launch) \
    BOTH(cuGraphLaunch, , 10000, _ptsz, 10000, LaunchGraph) \
    /* Executable graphs */ \
    ONE(cuGraphInstantiate, , 10000, Instantiate) \
    ONE(cuGraphInstantiate, _v2, 11000, Instantiate) \
    ONE(cuGraphInstantiateWithFlags, , 11040, Instantiate) \
    BOTH(cuGraphInstantiateWithParams, , 12000, _ptsz, 12000, Instantiate) \
    ONE(cuGraphExecUpdate, , 10020, UpdateGraph) \
    ONE(cuGraphExecUpdate, _v2, 12000, UpdateGraph) \
    ONE(cuGraphExecNodeSetParams, , 12020, UpdateNode<driver::set_any_node>) \
    ONE(cuGraphExecKernelNodeSetParams, , 10010, UpdateNode<driver::set_kernel_node_v1>) \
    ONE(cuGraphExecKernelNodeSetParams, _v2, 12000, UpdateNode<driver::set_kernel_node>) \
    ONE(cuGraphExecMemcpyNodeSetParams, , 10020, UpdateNode<driver::set_copy_node>) \
    ONE(cuGraphExecMemsetNodeSetParams, , 10020, UpdateNode<driver::set_fill_node>) \
    ONE(cuGraphExecHostNodeSetParams, , 10020, UpdateNode<driver::set_host_node>) \
    ONE(cuGraphExecBatchMemOpNodeSetParams, , 11070, UpdateNode<driver::set_batch_node>) \
    ONE(cuGraphExecEventRecordNodeSetEvent, , 11010, UpdateNode<driver::set_record_node>) \
    ONE(cuGraphExecEventWaitNodeSetEvent, , 11010, UpdateNode<driver::set_wait_node>) \
    ONE(cuGraphExecExternalSemaphoresSignalNodeSetParams, , 11020, UpdateNode<driver::set_signal_node>) \
    ONE(cuGraphExecExternalSemaphoresWaitNodeSetParams, , 11020, UpdateNode<driver::set_semaphore_node>) \
    ONE(cuGraphExecChildGraphNodeSetParams, , 11010, UpdateNode<handlers::set_child_graph>) \
    ONE(cuGraphNodeSetEnabled, , 11060, EnableNode) \
    ONE(cuGraphExecDestroy, , 10000, DestroyExecutable) \
    /* Copies that may block. Those of version 2000 take 32-bit addresses, which no 64-bit context accepts */ \
    BOTH(cuMemcpy, , 4000, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyPeer, , 4000, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpy3DPeer, , 4000, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyHtoD, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyDtoH, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyDtoD, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyDtoA, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyAtoD, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyHtoA, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyAtoH, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpyAtoA, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpy2D, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpy2DUnaligned, _v2, 3020, _ptds, 7000, BlockingCopy) \
    BOTH(cuMemcpy3D, _v2, 3020, _ptds, 7000, BlockingCopy) \
    /* Other copies, and fills */ \
    BOTH(cuMemcpyAsync, , 4000, _ptsz, 7000, CopyInPieces) \
    BOTH(cuMemcpyPeerAsync, , 4000, _ptsz, 7000, Copy) \
    BOTH(cuMemcpy3DPeerAsync, , 4000, _ptsz, 7000, Copy) \
    BOTH(cuMemcpyHtoDAsync, _v2, 3020, _ptsz, 7000, CopyInPieces) \
    BOTH(cuMemcpyDtoHAsync, _v2, 3020, _ptsz, 7000, CopyInPieces) \
    BOTH(cuMemcpyDtoDAsync, _v2, 3020, _ptsz, 7000, CopyInPieces) \
    BOTH(cuMemcpyHtoAAsync, _v2, 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemcpyAtoHAsync, _v2, 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemcpy2DAsync, _v2, 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemcpy3DAsync, _v2, 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemcpyBatchAsync, , 12080, _ptsz, 12080, Copy) \
    BOTH(cuMemcpyBatchAsync, _v2, 13000, _ptsz, 13000, Copy) \
    BOTH(cuMemcpy3DBatchAsync, , 12080, _ptsz, 12080, Copy) \
    BOTH(cuMemcpy3DBatchAsync, _v2, 13000, _ptsz, 13000, Copy) \
    BOTH(cuMemcpyWithAttributesAsync, , 13020, _ptsz, 13020, Copy) \
    BOTH(cuMemcpy3DWithAttributesAsync, , 13020, _ptsz, 13020, Copy) \
    BOTH(cuFabricCpyBatchAsync, , 13050, _ptsz, 13050, Copy) \
    BOTH(cuMemsetD8, _v2, 3020, _ptds, 7000, Copy) \
    BOTH(cuMemsetD16, _v2, 3020, _ptds, 7000, Copy) \
    BOTH(cuMemsetD32, _v2, 3020, _ptds, 7000, Copy) \
    BOTH(cuMemsetD2D8, _v2, 3020, _ptds, 7000, Copy) \
    BOTH(cuMemsetD2D16, _v2, 3020, _ptds, 7000, Copy) \
    BOTH(cuMemsetD2D32, _v2, 3020, _ptds, 7000, Copy) \
    BOTH(cuMemsetD8Async, , 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemsetD16Async, , 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemsetD32Async, , 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemsetD2D8Async, , 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemsetD2D16Async, , 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemsetD2D32Async, , 3020, _ptsz, 7000, Copy) \
    BOTH(cuMemPrefetchAsync, , 8000, _ptsz, 8000, Copy) \
    BOTH(cuMemPrefetchAsync, _v2, 12020, _ptsz, 12020, Copy) \
    BOTH(cuMemPrefetchBatchAsync, , 13000, _ptsz, 13000, Copy) \
    BOTH(cuMemDiscardAndPrefetchBatchAsync, , 13000, _ptsz, 13000, Copy) \
    BOTH(cuMemBatchDecompressAsync, , 12060, _ptsz, 12060, Copy) \
    /* Learning that work has finished */ \
    BOTH(cuStreamSynchronize, , 2000, _ptsz, 7000, Wait) \
    BOTH(cuStreamQuery, , 2000, _ptsz, 7000, Query) \
    ONE(cuEventSynchronize, , 2000, Wait) \
    ONE(cuEventQuery, , 2000, Query) \
    ONE(cuCtxSynchronize, , 2000, Wait) \
    ONE(cuCtxSynchronize, _v2, 13000, Wait) \
    /* Waits within a stream, which are no work */ \
    BOTH(cuStreamWaitValue32, , 8000, _ptsz, 8000, WaitOutside) \
    BOTH(cuStreamWaitValue32, _v2, 11070, _ptsz, 11070, WaitOutside) \
    BOTH(cuStreamWaitValue64, , 9000, _ptsz, 9000, WaitOutside) \
    BOTH(cuStreamWaitValue64, _v2, 11070, _ptsz, 11070, WaitOutside) \
    BOTH(cuStreamBatchMemOp, , 8000, _ptsz, 8000, WaitInBatch) \
    BOTH(cuStreamBatchMemOp, _v2, 11070, _ptsz, 11070, WaitInBatch) \
    BOTH(cuWaitExternalSemaphoresAsync, , 10000, _ptsz, 10000, WaitOutside) \
    BOTH(cuStreamWaitEvent, , 3020, _ptsz, 7000, AwaitEvent) \
    ONE(cuIpcOpenEventHandle, , 4010, OpenSharedEvent) \
    ONE(cuEventDestroy, , 2000, DestroyEvent) \
    ONE(cuEventDestroy, _v2, 4000, DestroyEvent) \
    /* Capture */ \
    BOTH(cuStreamBeginCapture, , 10000, _ptsz, 10000, BeginCapture) \
    BOTH(cuStreamBeginCapture, _v2, 10010, _ptsz, 10010, BeginCapture) \
    BOTH(cuStreamBeginCaptureToGraph, , 12030, _ptsz, 12030, BeginCapture) \
    BOTH(cuStreamBeginRecaptureToGraph, , 13030, _ptsz, 13030, BeginCapture) \
    BOTH(cuStreamBeginCaptureToCig, , 13010, _ptsz, 13010, BeginGraphicsCapture) \
    BOTH(cuStreamEndCapture, , 10000, _ptsz, 10000, EndCapture) \
    /* Memory. Here too, version 2000 has 32-bit addresses and sizes */ \
    ONE(cuMemAlloc, _v2, 3020, With<swapping::allocate>::In<Counted<memory::allocate>>) \
    ONE(cuMemAllocPitch, _v2, 3020, Counted<memory::allocate_pitched>) \
    ONE(cuMemAllocManaged, , 6000, Uncountable<memory::allocate_managed>) \
    ONE(cuMemFree, _v2, 3020, With<swapping::free_to_pool>::In<With<swapping::free_now>::In<Counted<memory::free_now>>>) \
    ONE(cuArrayCreate, _v2, 3020, Counted<memory::create_array>) \
    ONE(cuArray3DCreate, _v2, 3020, Counted<memory::create_3d_array>) \
    ONE(cuArrayDestroy, , 2000, Counted<memory::destroy_array>) \
    ONE(cuMipmappedArrayCreate, , 5000, Counted<memory::create_mipmapped>) \
    ONE(cuMipmappedArrayDestroy, , 5000, Counted<memory::destroy_mipmapped>) \
    BOTH(cuMemAllocAsync, , 11020, _ptsz, 11020, With<swapping::allocate_in_stream>::In<With<swapping::leave_in_stream>::In<Uncountable<memory::allocate_in_stream>>>) \
    BOTH(cuMemAllocFromPoolAsync, , 11020, _ptsz, 11020, With<swapping::allocate_from_pool>::In<With<swapping::leave_to_pool>::In<Uncountable<memory::allocate_from_pool>>>) \
    BOTH(cuMemFreeAsync, , 11020, _ptsz, 11020, With<swapping::free_in_stream>::In<Counted<memory::free_in_stream>>) \
    ONE(cuMemPoolCreate, , 11020, Counted<memory::create_pool>) \
    ONE(cuMemPoolDestroy, , 11020, With<swapping::destroy_pool>::In<Counted<memory::destroy_pool>>) \
    ONE(cuMemPoolTrimTo, , 11020, With<swapping::trim_pool>::In<Capped<memory::trim_pool>>) \
    ONE(cuDeviceGraphMemTrim, , 11040, Capped<memory::trim_graph_memory>) \
    ONE(cuDeviceGetDefaultMemPool, , 11020, Counted<memory::get_device_pool>) \
    ONE(cuDeviceGetMemPool, , 11020, Counted<memory::get_device_pool>) \
    ONE(cuMemGetDefaultMemPool, , 13000, Counted<memory::get_location_pool>) \
    ONE(cuMemGetMemPool, , 13000, Counted<memory::get_location_pool>) \
    ONE(cuMemCreate, , 10020, With<swapping::create_handle>::In<Counted<memory::create_handle>>) \
    ONE(cuMemRetainAllocationHandle, , 11000, With<swapping::retain_handle>::In<Counted<memory::retain_handle>>) \
    ONE(cuMemRelease, , 10020, With<swapping::release_handle>::In<Counted<memory::release_handle>>) \
    ONE(cuMemMap, , 10020, With<swapping::map>::In<Counted<memory::map>>) \
    ONE(cuMemUnmap, , 10020, With<swapping::unmap>::In<Counted<memory::unmap>>) \
    ONE(cuMemGetInfo, _v2, 3020, WithFreeable<Capped<memory::get_info>>) \
    ONE(cuDeviceTotalMem, _v2, 3020, Capped<memory::get_total>) \
    /* Memory that can move, with DEFT_SWAP */ \
    ONE(cuMemSetAccess, , 10020, With<swapping::set_access>::In<Allocate>) \
    ONE(cuMemGetAllocationPropertiesFromHandle, , 10020, With<swapping::get_properties>::In<Forward>) \
    ONE(cuMemPoolGetAttribute, , 11020, With<swapping::get_pool_attribute>::In<Forward>) \
    ONE(cuMemPoolSetAttribute, , 11020, With<swapping::set_pool_attribute>::In<Forward>) \
    ONE(cuMemPoolSetAccess, , 11020, With<swapping::set_pool_access>::In<Forward>) \
    ONE(cuMemGetAddressRange, _v2, 3020, With<swapping::get_range>::In<Forward>) \
    ONE(cuCtxEnablePeerAccess, , 4000, With<swapping::enable_peer>::In<Forward>) \
    ONE(cuIpcGetMemHandle, , 4010, With<swapping::get_ipc_handle>::In<Forward>) \
    ONE(cuMemExportToShareableHandle, , 10020, With<swapping::with_shared_handle<1>>::In<Forward>) \
    ONE(cuMulticastBindMem, , 12010, With<swapping::with_shared_handle<2>>::In<Forward>) \
    ONE(cuMulticastBindMem, _v2, 13010, With<swapping::with_shared_handle<3>>::In<Forward>) \
    ONE(cuLogicalEndpointBindMem, , 13030, With<swapping::with_shared_handle<3>>::In<Forward>) \
    ONE(cuMemGetHandleForAddressRange, , 11070, With<swapping::with_shared_range<1>>::In<Forward>) \
    ONE(cuPointerSetAttribute, , 6000, With<swapping::with_shared_range<2>>::In<Forward>) \
    ONE(cuMulticastBindAddr, , 12010, With<swapping::with_shared_range<2>>::In<Forward>) \
    ONE(cuMulticastBindAddr, _v2, 13010, With<swapping::with_shared_range<3>>::In<Forward>) \
    ONE(cuLogicalEndpointBindAddr, , 13030, With<swapping::with_shared_range<3>>::In<Forward>) \
    /* Lean contexts */ \
    ONE(cuModuleLoad, , 2000, LoadModule) \
    ONE(cuModuleLoadData, , 2000, LoadModule) \
    ONE(cuModuleLoadDataEx, , 2010, LoadModule) \
    ONE(cuModuleLoadFatBinary, , 2000, LoadModule) \
    ONE(cuLibraryLoadData, , 12000, LoadModule) \
    ONE(cuLibraryLoadFromFile, , 12000, LoadModule) \
    ONE(cuModuleUnload, , 2000, UnloadModule) \
    ONE(cuLibraryUnload, , 12000, UnloadModule) \
    ONE(cuModuleGetFunction, , 2000, UseModule) \
    ONE(cuModuleEnumerateFunctions, , 12040, UseModule) \
    ONE(cuModuleGetGlobal, _v2, 3020, UseModule) \
    ONE(cuLibraryGetKernel, , 12000, UseModule) \
    ONE(cuLibraryEnumerateKernels, , 12040, UseModule) \
    ONE(cuLibraryGetModule, , 12000, UseModule) \
    ONE(cuLibraryGetGlobal, , 12000, UseModule) \
    ONE(cuLibraryGetUnifiedFunction, , 12000, UseModule) \
    ONE(cuCtxGetLimit, , 3010, Limit) \
    ONE(cuCtxSetLimit, , 3010, Limit) \
    /* Lifetime */ \
    ONE(cuStreamDestroy, , 2000, DestroyStream) \
    ONE(cuStreamDestroy, _v2, 4000, DestroyStream) \
    ONE(cuCtxCreate, , 2000, CreateContext) \
    ONE(cuCtxCreate, _v2, 3020, CreateContext) \
    ONE(cuCtxCreate, _v3, 11040, CreateContext) \
    ONE(cuCtxCreate, _v4, 12050, CreateContext) \
    ONE(cuCtxDestroy, , 2000, EndContext<contexts::destroy>) \
    ONE(cuCtxDestroy, _v2, 4000, EndContext<contexts::destroy>) \
    ONE(cuCtxDetach, , 2000, EndContext<contexts::detach>) \
    ONE(cuGreenCtxCreate, , 12040, CreateContext) \
    ONE(cuGreenCtxDestroy, , 12040, EndContext<contexts::destroy_green>) \
    ONE(cuDevicePrimaryCtxRetain, , 7000, RetainPrimary) \
    ONE(cuDevicePrimaryCtxRelease, , 7000, EndContext<contexts::release_primary>) \
    ONE(cuDevicePrimaryCtxRelease, _v2, 11000, EndContext<contexts::release_primary>) \
    ONE(cuDevicePrimaryCtxReset, , 7000, EndContext<contexts::reset_primary>) \
    ONE(cuDevicePrimaryCtxReset, _v2, 11000, EndContext<contexts::reset_primary>)

// Only in the library that `deft report` preloads.
#define DEFT_RECORDING_HOOK_LIST(ONE, BOTH) \
    ONE(cuMemHostAlloc, , 2020, Allocate) \
    ONE(cuMemAllocHost, _v2, 3020, Allocate) \
    ONE(cuMemFreeHost, , 2000, Allocate) \
    ONE(cuMemHostRegister, _v2, 6050, Allocate) \
    ONE(cuMemHostUnregister, , 4000, Allocate) \
    BOTH(cuEventRecord, , 2000, _ptsz, 7000, RecordEvent) \
    BOTH(cuEventRecordWithFlags, , 11010, _ptsz, 11010, RecordEvent)
// clang-format on

// Both expand to DEFT_HOOK(symbol, name, version, per_thread, type, handler), which the user of the list
// defines.
#define DEFT_HOOK_ONE(name, suffix, version, handler) \
    DEFT_HOOK(name##suffix, name, version, false, PFN_##name##_v##version, handler)
#define DEFT_HOOK_BOTH(name, suffix, version, thread_suffix, thread_version, handler) \
    DEFT_HOOK_ONE(name, suffix, version, handler)                                     \
    DEFT_HOOK(name##suffix##thread_suffix, name, thread_version, true,                \
              PFN_##name##_v##thread_version##thread_suffix, handler)
#ifdef DEFT_RECORDING
#define DEFT_FOR_EACH_HOOK \
    DEFT_HOOK_LIST(DEFT_HOOK_ONE, DEFT_HOOK_BOTH) DEFT_RECORDING_HOOK_LIST(DEFT_HOOK_ONE, DEFT_HOOK_BOTH)
#else
#define DEFT_FOR_EACH_HOOK DEFT_HOOK_LIST(DEFT_HOOK_ONE, DEFT_HOOK_BOTH)
#endif
