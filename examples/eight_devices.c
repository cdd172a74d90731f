// One context with a queue for each OpenCL device, written in a way that makes enqueues slow, and in a way
// that does not. See docs/opencl.md.
//
//   cc -O2 -g -pthread eight_devices.c -lOpenCL -o eight_devices
//   deft report -- ./eight_devices before    one thread, and sub-buffers of one shared buffer
//   deft report -- ./eight_devices after     a thread and a buffer for each device
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { most_devices = 8, steps = 100, words = 1 << 11 };

struct Device {
    cl_command_queue queue;
    cl_kernel kernel;
    cl_mem buffer;
};

static void check(cl_int error, const char* call) {
    if (error != CL_SUCCESS) {
        fprintf(stderr, "%s failed with OpenCL error %d\n", call, error);
        exit(1);
    }
}

static void step(const struct Device* device) {
    const size_t size = words;
    check(clEnqueueNDRangeKernel(device->queue, device->kernel, 1, NULL, &size, NULL, 0, NULL, NULL),
          "clEnqueueNDRangeKernel");
}

static void feed_all_in_turn(const struct Device* devices, cl_uint count) {
    for (int done = 0; done < steps; ++done) {
        for (cl_uint index = 0; index < count; ++index) {
            step(&devices[index]);
        }
    }
}

static void* feed_one(void* device) {
    for (int done = 0; done < steps; ++done) {
        step(device);
    }
    return NULL;
}

static void feed_each_from_a_thread(struct Device* devices, cl_uint count) {
    pthread_t threads[most_devices];
    for (cl_uint index = 0; index < count; ++index) {
        if (pthread_create(&threads[index], NULL, feed_one, &devices[index]) != 0) {
            check(CL_OUT_OF_HOST_MEMORY, "pthread_create");
        }
    }
    for (cl_uint index = 0; index < count; ++index) {
        pthread_join(threads[index], NULL);
    }
}

static cl_program build(cl_context context) {
    const char* source =
        "kernel void stir(global uint* words) {"
        "  uint word = words[get_global_id(0)];"
        "  for (int i = 0; i < 32; ++i) word = (word ^ word >> 7) * 69069 + get_global_id(0);"
        "  words[get_global_id(0)] = word;"
        "}";
    cl_int error = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &error);
    check(error, "clCreateProgramWithSource");
    check(clBuildProgram(program, 0, NULL, "", NULL, NULL), "clBuildProgram");
    return program;
}

int main(int argc, char** argv) {
    const int remedied = argc == 2 && strcmp(argv[1], "after") == 0;
    if (!remedied && (argc != 2 || strcmp(argv[1], "before") != 0)) {
        fprintf(stderr, "usage: %s before|after\n", argv[0]);
        return 2;
    }
    cl_platform_id platform = NULL;
    cl_device_id ids[most_devices];
    cl_uint count = 0;
    cl_int error = CL_SUCCESS;
    check(clGetPlatformIDs(1, &platform, NULL), "clGetPlatformIDs");
    check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, most_devices, ids, &count), "clGetDeviceIDs");
    count = count < most_devices ? count : most_devices;
    cl_context context = clCreateContext(NULL, count, ids, NULL, NULL, &error);
    check(error, "clCreateContext");
    cl_program program = build(context);

    static cl_uint data[most_devices][words];
    const cl_mem_flags flags = CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR;
    cl_mem shared = remedied ? NULL : clCreateBuffer(context, flags, sizeof data, data, &error);
    check(error, "clCreateBuffer");
    struct Device devices[most_devices];
    for (cl_uint index = 0; index < count; ++index) {
        struct Device* const device = &devices[index];
        const cl_buffer_region region = {index * sizeof *data, sizeof *data};
        device->buffer = remedied
                             ? clCreateBuffer(context, flags, sizeof *data, data[index], &error)
                             : clCreateSubBuffer(shared, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, &error);
        check(error, "making a device's buffer");
        device->queue = clCreateCommandQueue(context, ids[index], 0, &error);
        check(error, "clCreateCommandQueue");
        device->kernel = clCreateKernel(program, "stir", &error);
        check(error, "clCreateKernel");
        check(clSetKernelArg(device->kernel, 0, sizeof(cl_mem), (const void*)&device->buffer),
              "clSetKernelArg");
    }

    if (remedied) {
        feed_each_from_a_thread(devices, count);
    } else {
        feed_all_in_turn(devices, count);
    }

    cl_uint checksum = 0;
    for (cl_uint index = 0; index < count; ++index) {
        const struct Device* const device = &devices[index];
        check(clEnqueueReadBuffer(device->queue, device->buffer, CL_FALSE, 0, sizeof *data, data[index], 0,
                                  NULL, NULL),
              "clEnqueueReadBuffer");
        check(clFinish(device->queue), "clFinish");
        for (int word = 0; word < words; ++word) {
            checksum = checksum * 31 + data[index][word];
        }
    }
    printf("%u devices, checksum %08x\n", count, checksum);
    return 0;
}
