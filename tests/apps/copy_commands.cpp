// Copies and fills along the chain: input (host), first and second buffer (device), output (host).
#include <sys/mman.h>

#include <cstdio>
#include <memory>
#include <set>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

constexpr std::size_t rows = 2;
constexpr std::size_t pitch = buffer_size / rows;

/// Calls the synchronous function or, with `asynchronous`, its twin that takes a stream.
template <typename Sync, typename Async, typename... Arguments>
void either(const Request& request, const Sync& sync, const Async& async, Arguments... arguments) {
    if (request.get("asynchronous", false)) {
        async(arguments..., request.stream());
    } else {
        sync(arguments...);
    }
}

void copy_batch(const Request& request, CUdeviceptr target, CUdeviceptr source) {
    std::size_t size = buffer_size;
    std::size_t first = 0;
    std::size_t failed = 0;
    CUmemcpyAttributes attributes{};
    attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    const Driver& cuda = request.cuda();
    if (request.text("form") == "batch") {
        cuda.cuMemcpyBatchAsync(&target, &source, &size, 1U, &attributes, &first, 1U, &failed,
                                request.stream());
    } else {
        cuda.cuMemcpyBatchAsync_v2(&target, &source, &size, 1U, &attributes, &first, 1U, request.stream());
    }
}

/// The forms that came after CUDA 13.0. False for any other.
bool copy_in_newer_form(const Request& request, CUdeviceptr target, CUdeviceptr source) {
    const Driver& cuda = request.cuda();
    const std::string form = request.text("form");
    if (form == "attributes") {
        CUmemcpyAttributes attributes{};
        attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
        cuda.cuMemcpyWithAttributesAsync(target, source, buffer_size, &attributes, request.stream());
    } else if (form == "attributes_3d") {
        CUDA_MEMCPY3D_BATCH_OP operation{};
        operation.src.type = operation.dst.type = CU_MEMCPY_OPERAND_TYPE_POINTER;
        operation.src.op.ptr.ptr = source;
        operation.dst.op.ptr.ptr = target;
        operation.extent = {buffer_size, 1, 1};
        operation.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
        cuda.cuMemcpy3DWithAttributesAsync(&operation, 0ULL, request.stream());
    } else if (form == "fabric") {
        CUDA_FABRIC_COPY_BATCH_OP operation{};
        operation.src.type = operation.dst.type = CU_FABRIC_COPY_OPERAND_TYPE_POINTER;
        operation.src.op.ptr.ptr = source;
        operation.dst.op.ptr.ptr = target;
        operation.size = buffer_size;
        cuda.cuFabricCpyBatchAsync(std::size_t{1}, &operation, 0ULL, request.stream());
    } else {
        return false;
    }
    return true;
}

Json copy(const Request& request) {
    const Driver& cuda = request.cuda();
    const std::string form = request.text("form", "htod");
    const CUdeviceptr first = request.use().first_buffer;
    const CUdeviceptr second = request.gpu().objects.second_buffer;
    Page& page = request.gpu().page;
    if (form == "htod") {
        either(request, cuda.cuMemcpyHtoD_v2, cuda.cuMemcpyHtoDAsync_v2, first, page.input.data(),
               buffer_size);
    } else if (form == "dtoh") {
        either(request, cuda.cuMemcpyDtoH_v2, cuda.cuMemcpyDtoHAsync_v2, page.output.data(), second,
               buffer_size);
    } else if (form == "dtod") {
        either(request, cuda.cuMemcpyDtoD_v2, cuda.cuMemcpyDtoDAsync_v2, second, first, buffer_size);
    } else if (form == "generic") {
        either(request, cuda.cuMemcpy, cuda.cuMemcpyAsync, second, first, buffer_size);
    } else if (form == "2d") {
        CUDA_MEMCPY2D shape{};
        shape.srcMemoryType = shape.dstMemoryType = CU_MEMORYTYPE_DEVICE;
        shape.srcDevice = first;
        shape.dstDevice = second;
        shape.srcPitch = shape.dstPitch = shape.WidthInBytes = pitch;
        shape.Height = rows;
        either(request, cuda.cuMemcpy2D_v2, cuda.cuMemcpy2DAsync_v2, &shape);
    } else if (form == "batch" || form == "batch_v2") {
        copy_batch(request, second, first);
    } else if (!copy_in_newer_form(request, second, first)) {
        throw std::runtime_error("unknown copy form " + form);
    }
    return {};
}

Json fill(const Request& request) {
    const Driver& cuda = request.cuda();
    const std::string form = request.text("form", "d8");
    const CUdeviceptr target = request.use().second_buffer;
    const auto value = request.get<std::uint8_t>("value", 0);
    if (form == "d8") {
        either(request, cuda.cuMemsetD8_v2, cuda.cuMemsetD8Async, target, value, buffer_size);
    } else if (form == "d16") {
        const auto pair = static_cast<std::uint16_t>(value * 0x0101U);
        either(request, cuda.cuMemsetD16_v2, cuda.cuMemsetD16Async, target, pair, buffer_size / 2);
    } else if (form == "d32") {
        either(request, cuda.cuMemsetD32_v2, cuda.cuMemsetD32Async, target, value * 0x01010101U,
               buffer_size / 4);
    } else if (form == "2d") {
        either(request, cuda.cuMemsetD2D8_v2, cuda.cuMemsetD2D8Async, target, pitch, value, pitch, rows);
    } else {
        throw std::runtime_error("unknown fill form " + form);
    }
    return {};
}

Json set_input(const Request& request) {
    request.gpu().page.input.fill(request.get<std::uint8_t>("value", 0));
    return {};
}

Json get_output(const Request& request) {
    const auto& output = request.gpu().page.output;
    return {{"values", std::set(output.begin(), output.end())}};
}

Json allocate(const Request& request) {
    request.use();
    CUdeviceptr address = 0;
    request.cuda().cuMemAlloc_v2(&address, buffer_size);
    return {};
}

/// Registers a page of the file at `path` or, with no path, the client's own page a second time.
Json register_host(const Request& request) {
    request.use();
    void* memory = &request.gpu().page;
    if (const std::string path = request.text("path"); !path.empty()) {
        const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "r+e"), std::fclose);
        memory = mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_SHARED,
                      file ? fileno(file.get()) : -1, 0);
        if (memory == MAP_FAILED) {
            throw std::runtime_error("cannot map " + path);
        }
    }
    request.cuda().cuMemHostRegister_v2(memory, sizeof(Page), unsigned{CU_MEMHOSTREGISTER_DEVICEMAP});
    CUdeviceptr address = 0;
    request.cuda().cuMemHostGetDevicePointer_v2(&address, memory, 0U);
    return {{"address", address}};
}

}  // namespace

Commands copy_commands() {
    return {{"copy", copy},           {"fill", fill},
            {"set_input", set_input}, {"get_output", get_output},
            {"allocate", allocate},   {"register_host", register_host}};
}

}  // namespace deft::apps
