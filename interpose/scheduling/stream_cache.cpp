#include "interpose/scheduling/stream_cache.hpp"

#include <pthread.h>

#include <array>
#include <system_error>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/gpus.hpp"

namespace deft::scheduling {
namespace {

struct CachedStream {
    CUstream handle = nullptr;
    CUcontext context = nullptr;  ///< For the default streams, whose meaning depends on the current context.
    std::uint64_t epoch = 0;
    Stream* stream = nullptr;
};

constexpr unsigned cache_bits = 6;
using Cache = std::array<CachedStream, 1U << cache_bits>;

constinit std::atomic<std::uint64_t> current_epoch{1};

// On the heap, so that threads which never use CUDA pay nothing. Its address also identifies the thread.
constinit thread_local Cache* own_cache = nullptr;

void thread_ends(void* cache) {
    for (Gpu* gpu : gpus()) {
        gpu->streams().retire(CU_STREAM_PER_THREAD, cache);
    }
    own_cache = nullptr;
    delete static_cast<Cache*>(cache);
}

pthread_key_t create_key() {
    pthread_key_t key{};
    if (const int error = ::pthread_key_create(&key, thread_ends); error != 0) {
        throw std::system_error(error, std::generic_category(), "cannot create a thread key");
    }
    return key;
}

Cache& create_cache() {
    static const pthread_key_t key = create_key();
    own_cache = new Cache();
    ::pthread_setspecific(key, own_cache);
    return *own_cache;
}

Stream* look_up(CUstream handle, CUcontext context_handle) {
    if (context_handle == nullptr && driver::stream_context(handle, &context_handle) != CUDA_SUCCESS) {
        return nullptr;
    }
    Context* context = adopt(context_handle);
    const ThreadId thread = handle == CU_STREAM_PER_THREAD ? own_cache : nullptr;
    return context != nullptr ? &context->gpu.streams().find_or_add(*context, handle, thread) : nullptr;
}

/// What the cache must hold for this handle now.
CachedStream wanted_entry(CUstream handle) {
    const bool is_default = driver::is_default_stream(handle);
    // Relaxed: an application that uses a handle again has itself ordered that after the destruction.
    return {handle, is_default ? driver::current_context() : nullptr,
            current_epoch.load(std::memory_order_relaxed)};
}

CachedStream& place_of(const CachedStream& wanted, Cache& cache) {
    const std::uint64_t hash = predictor::combine(reinterpret_cast<std::uintptr_t>(wanted.handle),
                                                  reinterpret_cast<std::uintptr_t>(wanted.context));
    return cache[hash >> (64 - cache_bits)];
}

bool matches(const CachedStream& entry, const CachedStream& wanted) {
    return entry.handle == wanted.handle && entry.context == wanted.context && entry.epoch == wanted.epoch;
}

}  // namespace

Stream* find_stream(CUstream handle) {
    // A capture that Deft missed would only be counted as work: whatever adds to a stream asks again.
    if (passing_through() ||
        (open_captures.load(std::memory_order_relaxed) > 0 && !driver::runs_work(handle))) {
        return nullptr;
    }
    CachedStream wanted = wanted_entry(handle);
    CachedStream& entry = place_of(wanted, own_cache != nullptr ? *own_cache : create_cache());
    if (!matches(entry, wanted)) [[unlikely]] {
        wanted.stream = look_up(handle, wanted.context);
        entry = wanted;
    }
    return entry.stream;
}

Stream* find_known_stream(CUstream handle) {
    if (own_cache == nullptr || passing_through()) {
        return nullptr;
    }
    const CachedStream wanted = wanted_entry(handle);
    const CachedStream& entry = place_of(wanted, *own_cache);
    return matches(entry, wanted) ? entry.stream : nullptr;
}

void invalidate_stream_caches() {
    current_epoch.fetch_add(1);
}

}  // namespace deft::scheduling
