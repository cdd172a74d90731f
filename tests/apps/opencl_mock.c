// Two stand-ins and a counter of instructions, in one library.
//
// As a vendor it is PoCL, whose devices pose as the simulated driver's GPUs. MOCK_OPENCL may list:
//   no_uuid    its devices have no UUID
//   submitted  a command that waits is called submitted, not queued
//   tagged     its table has the tag of cl_khr_icd 2, and the mock says at exit whether it still has
//   cuda       each launch also gives libcuda work, on the calling thread and on one of the vendor's own
//   keeps      a buffer with a destructor callback lives until a finished event is released
//   stale      it aborts if it is asked about the queue that was released last
//
// As a layer, it says at exit how many launches it has seen.
#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier)
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static cl_icd_dispatch* table;
static cl_icd_dispatch pocl;
static cl_platform_id platform;
static void* libcuda;
static CUcontext cuda_context;
static CUdeviceptr cuda_memory;

#define CUDA(name) ((__typeof__(&(name)))dlsym(libcuda, #name))

static int has_quirk(const char* quirk) {
    const char* const quirks = getenv("MOCK_OPENCL");
    return quirks != NULL && strstr(quirks, quirk) != NULL;
}

static cl_int device_info(cl_device_id device, cl_device_info name, size_t size, void* value,
                          size_t* needed) {
    if (name == CL_DEVICE_UUID_KHR && size >= CL_UUID_SIZE_KHR && !has_quirk("no_uuid")) {
        cl_device_id all[8] = {0};
        pocl.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 8, all, NULL);
        unsigned char* const uuid = value;
        for (int index = 0; index < CL_UUID_SIZE_KHR; ++index) {
            uuid[index] = index == 1 ? 0xa0 : 0x51;
        }
        for (int index = 0; index < 7 && all[index] != device; ++index) {
            ++uuid[0];
        }
        return CL_SUCCESS;
    }
    const cl_int result = pocl.clGetDeviceInfo(device, name, size, value, needed);
    if (name == CL_DEVICE_TYPE && result == CL_SUCCESS && value != NULL) {
        *(cl_device_type*)value = CL_DEVICE_TYPE_GPU;
    }
    return result;
}

static cl_int event_info(cl_event event, cl_event_info name, size_t size, void* value, size_t* needed) {
    const cl_int result = pocl.clGetEventInfo(event, name, size, value, needed);
    if (name == CL_EVENT_COMMAND_EXECUTION_STATUS && result == CL_SUCCESS && *(cl_int*)value == CL_QUEUED) {
        *(cl_int*)value = CL_SUBMITTED;
    }
    return result;
}

static void* use_cuda(void* unused) {
    if (CUDA(cuCtxSetCurrent)(cuda_context) != CUDA_SUCCESS ||
        CUDA(cuMemsetD8Async)(cuda_memory, 0, 1, NULL) != CUDA_SUCCESS) {
        abort();
    }
    return unused;
}

static cl_int launch_through_cuda(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                                  const size_t* offset, const size_t* global, const size_t* local,
                                  cl_uint waits, const cl_event* list, cl_event* event) {
    pthread_t thread = 0;
    pthread_create(&thread, NULL, use_cuda, use_cuda(NULL));
    pthread_join(thread, NULL);
    return pocl.clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, list, event);
}

static cl_mem kept_buffer;

static cl_int keep_buffer(cl_mem buffer, void (*callback)(cl_mem, void*), void* data) {
    if (data == NULL) {  // Deft's own callback has some.
        pocl.clRetainMemObject(kept_buffer = buffer);
    }
    return pocl.clSetMemObjectDestructorCallback(buffer, callback, data);
}

static cl_int release_event_and_buffer(cl_event event) {
    cl_int status = CL_QUEUED;
    pocl.clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    cl_mem buffer = status == CL_COMPLETE ? __atomic_exchange_n(&kept_buffer, NULL, __ATOMIC_SEQ_CST) : NULL;
    if (buffer != NULL) {
        pocl.clReleaseMemObject(buffer);
    }
    return pocl.clReleaseEvent(event);
}

static cl_command_queue stale_queue;

static cl_int release_queue(cl_command_queue queue) {
    return pocl.clReleaseCommandQueue(stale_queue = queue);
}

static cl_int queue_info(cl_command_queue queue, cl_command_queue_info name, size_t size, void* value,
                         size_t* needed) {
    if (queue == stale_queue) {
        abort();
    }
    return pocl.clGetCommandQueueInfo(queue, name, size, value, needed);
}

static void tell_of_tag(void) {
    fputs(table->clGetPlatformIDs != NULL ? "mock: tagged\n" : "mock: not tagged\n", stderr);
}

static cl_int list_platforms(cl_uint room, cl_platform_id* platforms, cl_uint* count) {
    if (table == NULL) {
        // With glibc's own dlsym, or Deft would hook PoCL before the mock has.
        __typeof__(&dlsym) const look_up = (__typeof__(&dlsym))dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
        void* (*const find)(const char*) = (void* (*)(const char*))look_up(dlopen("libpocl.so.2", RTLD_NOW),
                                                                           "clGetExtensionFunctionAddress");
        ((clIcdGetPlatformIDsKHR_fn)find("clIcdGetPlatformIDsKHR"))(1, &platform, NULL);
        table = *(cl_icd_dispatch**)platform;
        pocl = *table;
        table->clGetDeviceInfo = device_info;
        table->clGetEventInfo = has_quirk("submitted") ? event_info : pocl.clGetEventInfo;
        if (has_quirk("tagged")) {
            const uintptr_t tag = 0x4f50454e434c3331;
            memcpy((void*)&table->clGetPlatformIDs, &tag, sizeof tag);
            atexit(tell_of_tag);
        }
        if (has_quirk("keeps")) {
            table->clSetMemObjectDestructorCallback = keep_buffer;
            table->clReleaseEvent = release_event_and_buffer;
        }
        if (has_quirk("stale")) {
            table->clReleaseCommandQueue = release_queue;
            table->clGetCommandQueueInfo = queue_info;
        }
        if (has_quirk("cuda")) {
            libcuda = dlopen("libcuda.so.1", RTLD_NOW);
            CUDA(cuInit)(0);
            CUDA(cuDevicePrimaryCtxRetain)(&cuda_context, 0);
            CUDA(cuCtxSetCurrent)(cuda_context);
            CUDA(cuMemAlloc_v2)(&cuda_memory, 1 << 20);
            table->clEnqueueNDRangeKernel = launch_through_cuda;
        }
    }
    if (room != 0) {
        *platforms = platform;
    }
    if (count != NULL) {
        *count = 1;
    }
    return CL_SUCCESS;
}

void* clGetExtensionFunctionAddress(const char* func_name) {
    if (strcmp(func_name, "clGetPlatformInfo") == 0) {
        list_platforms(0, NULL, NULL);
        return (void*)pocl.clGetPlatformInfo;
    }
    return strcmp(func_name, "clIcdGetPlatformIDsKHR") == 0 ? (void*)list_platforms : NULL;
}

static const cl_icd_dispatch* below_layer;
static int layer_launches;

static cl_int launch_in_layer(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* global, const size_t* local, cl_uint waits,
                              const cl_event* list, cl_event* event) {
    ++layer_launches;
    return below_layer->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits, list,
                                               event);
}

static void tell_of_launches(void) {
    fprintf(stderr, "layer: %d launches\n", layer_launches);
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void* param_value,
                      size_t* param_value_size_ret) {
    if (param_name != CL_LAYER_API_VERSION || param_value_size < sizeof(cl_layer_api_version)) {
        return CL_INVALID_VALUE;
    }
    *(cl_layer_api_version*)param_value = CL_LAYER_API_VERSION_100;
    if (param_value_size_ret != NULL) {
        *param_value_size_ret = sizeof(cl_layer_api_version);
    }
    return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch* target_dispatch, cl_uint* num_entries_ret,
                   const cl_icd_dispatch** layer_dispatch_ret) {
    static const cl_icd_dispatch layer = {.clEnqueueNDRangeKernel = launch_in_layer};
    const cl_uint entries = sizeof layer / sizeof(void*);
    below_layer = target_dispatch;
    *num_entries_ret = num_entries < entries ? num_entries : entries;
    *layer_dispatch_ret = &layer;
    return atexit(tell_of_launches) == 0 ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY;
}

#ifdef __x86_64__
static uintptr_t counted_from;
static uintptr_t counted_until;
static volatile sig_atomic_t instructions;

static void count_step(int number, siginfo_t* info, void* context) {
    (void)number;
    (void)info;
    const uintptr_t address = (uintptr_t)((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP];
    instructions += address >= counted_from && address < counted_until;
}

// With the trap flag, the processor raises SIGTRAP after each instruction.
__attribute__((naked, noinline)) static void flip_trap_flag(void) {
    __asm__("pushfq\n xorq $0x100, (%rsp)\n popfq\n ret");
}

// How many instructions between these addresses one launch runs; 0 if it fails.
int count_instructions(__typeof__(&clEnqueueNDRangeKernel) launch, cl_command_queue queue, cl_kernel kernel,
                       uintptr_t from, uintptr_t until) {
    const struct sigaction action = {.sa_sigaction = count_step, .sa_flags = SA_SIGINFO};
    const size_t size = 1;
    sigaction(SIGTRAP, &action, NULL);
    counted_from = from;
    counted_until = until;
    instructions = 0;
    flip_trap_flag();
    const cl_int result = launch(queue, kernel, 1, NULL, &size, NULL, 0, NULL, NULL);
    flip_trap_flag();
    return result == CL_SUCCESS ? instructions : 0;
}
#endif
