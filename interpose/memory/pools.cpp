// Stream-ordered memory under a cap. Whether a pool will grow for a request shows only afterwards.
#include <chrono>
#include <thread>

#include "interpose/memory/admission.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/memory/retention.hpp"

namespace deft::memory {
namespace {

using namespace std::chrono_literals;

/// A pool cannot be asked where it is, so that is noted wherever its handle is given out.
Pool note_pool(Cap& cap, CUmemoryPool handle, Device* device) {
    if (device == nullptr) {
        return {};
    }
    return cap.pools.with([&](auto& pools) {
        if (!pools.contains(handle)) {
            pools.emplace(handle, Pool{device, device->budget.add_source(retention_of_pool(handle))});
        }
        return pools.at(handle);
    });
}

/// What is allocated there belongs to the graph, and counts when that is instantiated.
bool is_capturing(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    return driver::stream_capture_status(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

Pool find_pool(Cap& cap, CUmemoryPool handle) {
    return cap.pools.with([handle](const auto& pools) {
        const auto found = pools.find(handle);
        return found != pools.end() ? found->second : Pool{};
    });
}

/// A pool lets go only of memory whose free the host has waited for. The wait is bounded, since the stream's
/// work may be waiting for this thread, but outlasts a hold until the minimum share begins. It is for an
/// event, since other threads may add to the stream, or begin a capture.
void take_back(CUdeviceptr address, CUstream stream) {
    CUcontext context = driver::current_context();
    driver::stream_context(stream, &context);
    const driver::Scope scope(context);
    driver::memory_free_async(address, stream);
    CUevent freed = nullptr;
    if (driver::event_create(&freed, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) {
        return;
    }
    const auto deadline = std::chrono::steady_clock::now() + 2s;
    const bool recorded = driver::runs_work(stream) && driver::event_record(freed, stream) == CUDA_SUCCESS;
    while (recorded && std::chrono::steady_clock::now() < deadline) {
        if (driver::event_query(freed) != CUDA_ERROR_NOT_READY) {
            driver::event_synchronize(freed);
            break;
        }
        std::this_thread::sleep_for(200us);
    }
    driver::event_destroy(freed);
}

CUresult allocate_from(Cap& cap, const DriverCall& call, CUdeviceptr* address, std::size_t bytes,
                       const Pool& pool, CUstream stream) {
    if (pool.source == nullptr || address == nullptr || bytes == 0) {
        return call();
    }
    Budget& budget = pool.device->budget;
    // The wait after a first failure also completes the application's own frees, which may make room.
    for (int attempt = 0; attempt < 2; ++attempt) {
        SharedCharge charge = budget.charge(bytes, pool.source);
        if (charge == nullptr) {
            break;
        }
        Holdings::Record record = Holdings::prepare(std::move(charge));
        const Budget::Trial trial(budget);
        if (const CUresult result = call(); result != CUDA_SUCCESS) {
            return result;
        }
        if (budget.enforce()) {
            cap.holdings.add(Kind::pointer, *address, std::move(record));
            return CUDA_SUCCESS;
        }
        take_back(*address, stream);
        record = {};
        budget.enforce();
    }
    const auto undo = [&](CUdeviceptr given) {
        take_back(given, stream);
        budget.enforce();
    };
    return refuse(!driver::runs_work(stream), call, address, undo);
}

}  // namespace

CUresult create_pool(Cap& cap, const DriverCall& call, CUmemoryPool* pool, const CUmemPoolProps* properties) {
    Device* const device = properties != nullptr ? cap.device_at(properties->location) : nullptr;
    if (device == nullptr) {
        return call();
    }
    // Made first, so that a lack of host memory cannot leave a pool that the cap does not know.
    std::map<CUmemoryPool, Pool> made{{nullptr, {device, device->budget.add_source({})}}};
    auto record = made.extract(made.begin());
    const CUresult result = call();
    if (result == CUDA_SUCCESS) {
        record.key() = *pool;
        device->budget.open(*record.mapped().source, retention_of_pool(*pool));
        cap.pools.with([&record](auto& pools) { pools.insert(std::move(record)); });
    }
    return result;
}

CUresult get_device_pool(Cap& cap, const DriverCall& call, CUmemoryPool* pool, CUdevice device) {
    const CUresult result = call();
    if (result == CUDA_SUCCESS) {
        note_pool(cap, *pool, cap.device(device));
    }
    return result;
}

CUresult get_location_pool(Cap& cap, const DriverCall& call, CUmemoryPool* pool, CUmemLocation* location,
                           CUmemAllocationType /*type*/) {
    const CUresult result = call();
    if (result == CUDA_SUCCESS && location != nullptr) {
        note_pool(cap, *pool, cap.device_at(*location));
    }
    return result;
}

// The pool's memory stays, and counts, until the last of its allocations is freed.
CUresult destroy_pool(Cap& cap, const DriverCall& call, CUmemoryPool pool) {
    auto known = cap.pools.with([pool](auto& pools) { return pools.extract(pool); });
    if (known.empty()) {
        return call();
    }
    Budget& budget = known.mapped().device->budget;
    Retention retention = budget.close(*known.mapped().source);
    const CUresult result = call();
    if (result != CUDA_SUCCESS) {
        budget.open(*known.mapped().source, std::move(retention));
        cap.pools.with([&known](auto& pools) { pools.insert(std::move(known)); });
    }
    return result;
}

CUresult allocate_in_stream(Cap& cap, const DriverCall& call, CUdeviceptr* address, std::size_t bytes,
                            CUstream stream) {
    CUcontext context = nullptr;
    if (is_capturing(stream) || driver::stream_context(stream, &context) != CUDA_SUCCESS) {
        return call();
    }
    Device* const device = cap.device_of(context);
    CUmemoryPool current = nullptr;
    CUmemoryPool by_default = nullptr;
    if (const driver::Scope scope(context);
        device == nullptr || driver::device_pool(&current, device->ordinal) != CUDA_SUCCESS ||
        driver::default_pool(&by_default, device->ordinal) != CUDA_SUCCESS) {
        by_default = nullptr;
    }
    // A created pool is known already, unless it has just been destroyed, which makes the default one
    // current.
    Pool pool = find_pool(cap, current);
    if (pool.source == nullptr && by_default != nullptr) {
        pool = note_pool(cap, by_default, device);
    }
    return allocate_from(cap, call, address, bytes, pool, stream);
}

CUresult allocate_from_pool(Cap& cap, const DriverCall& call, CUdeviceptr* address, std::size_t bytes,
                            CUmemoryPool pool, CUstream stream) {
    return is_capturing(stream) ? call()
                                : allocate_from(cap, call, address, bytes, find_pool(cap, pool), stream);
}

}  // namespace deft::memory
