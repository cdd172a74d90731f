// Every way to order work, or to learn that it has finished.
#include <chrono>
#include <thread>

#include "tests/apps/client.hpp"

namespace deft::apps {
namespace {

template <typename Query, typename Handle>
bool is_done(const Query& query, Handle handle) {
    const CUresult result = query.unchecked(handle);
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) {
        throw CudaError{result, query.name};
    }
    return result == CUDA_SUCCESS;
}

void poll_until(const std::function<bool()>& done) {
    while (!done()) {
        std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
}

Json record(const Request& request) {
    request.cuda().cuEventRecord(request.event(), request.stream());
    return {};
}

Json callback(const Request& request) {
    const CUhostFn count = [](void* gpu) { ++static_cast<Gpu*>(gpu)->callbacks; };
    request.cuda().cuLaunchHostFunc(request.stream(), count, &request.gpu());
    return {};
}

Json query(const Request& request) {
    return {{"done", is_done(request.cuda().cuStreamQuery, request.stream())}};
}

Json query_event(const Request& request) {
    return {{"done", is_done(request.cuda().cuEventQuery, request.event())}};
}

Json wait_event(const Request& request) {
    request.cuda().cuStreamWaitEvent(request.stream(), request.event(), 0U);
    return {};
}

Json elapsed(const Request& request) {
    float milliseconds = 0;
    request.cuda().cuEventElapsedTime(&milliseconds, request.event("start"), request.event("end"));
    return {{"ms", milliseconds}};
}

template <typename Operation>
Json use_word(const Request& request, const Operation& operation) {
    operation(request.stream(), request.gpu().objects.page + offsetof(Page, word), request.get("value", 0U),
              request.get("flags", 0U));
    return {};
}

Json set_word(const Request& request) {
    request.gpu().page.word = request.get("value", 0U);
    return {};
}

}  // namespace

Json synchronize(const Request& request) {
    const Driver& cuda = request.cuda();
    const std::string kind = request.text("kind", "stream");
    const Objects& objects = request.use();
    if (kind == "stream") {
        cuda.cuStreamSynchronize(request.stream());
    } else if (kind == "context") {
        cuda.cuCtxSynchronize();
    } else if (kind == "context_v2") {
        cuda.cuCtxSynchronize_v2(objects.context);
    } else if (kind == "event") {
        record(request);
        cuda.cuEventSynchronize(request.event());
    } else if (kind == "poll_event") {
        record(request);
        poll_until([&] { return is_done(cuda.cuEventQuery, request.event()); });
    } else if (kind == "poll_stream") {
        poll_until([&] { return is_done(cuda.cuStreamQuery, request.stream()); });
    } else if (kind == "copy") {
        cuda.cuMemcpyDtoH_v2(request.gpu().page.output.data(), objects.second_buffer, buffer_size);
    } else if (kind == "callback") {
        const std::uint64_t before = request.gpu().callbacks;
        callback(request);
        poll_until([&] { return request.gpu().callbacks > before; });
    } else {
        throw std::runtime_error("unknown kind of sync " + kind);
    }
    return {};
}

Commands sync_commands() {
    return {
        {"sync", synchronize},
        {"query", query},
        {"record", record},
        {"query_event", query_event},
        {"wait_event", wait_event},
        {"elapsed", elapsed},
        {"callback", callback},
        {"set_word", set_word},
        {"wait_word",
         [](const Request& request) { return use_word(request, request.cuda().cuStreamWaitValue32_v2); }},
        {"write_word",
         [](const Request& request) { return use_word(request, request.cuda().cuStreamWriteValue32_v2); }},
    };
}

}  // namespace deft::apps
