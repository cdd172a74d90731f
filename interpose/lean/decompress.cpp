#include "interpose/lean/decompress.hpp"

#include <dlfcn.h>

#include <atomic>

#include "support/log.hpp"

namespace deft::lean {
namespace {

/// Looked up once for each codec, which `Function` tells apart. The library is never closed.
template <typename Function>
Function* find(const char* library, const char* symbol) {
    static constinit std::atomic<void*> known{nullptr};
    if (void* const function = known.load()) {
        return reinterpret_cast<Function*>(function);
    }
    void* const handle = ::dlopen(library, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    void* const function = handle != nullptr ? ::dlsym(handle, symbol) : nullptr;
    known = function;
    ::dlerror();  // A miss must not be left for the application to find.
    if (function == nullptr) {
        static constinit WarnOnce warn;
        warn("DEFT_LEAN saves nothing without {}, which reads compressed kernels; install it", library);
    }
    return reinterpret_cast<Function*>(function);
}

}  // namespace

std::optional<std::string> decompress(Codec codec, std::string_view packed, std::size_t size) {
    constexpr std::size_t largest = 1U << 30U;
    if (size > largest || packed.size() > largest) {
        return std::nullopt;
    }
    std::string bytes(size, '\0');
    bool whole = false;
    if (codec == Codec::zstd) {
        auto* const unpack = find<std::size_t(void*, std::size_t, const void*, std::size_t)>(
            "libzstd.so.1", "ZSTD_decompress");
        whole = unpack != nullptr && unpack(bytes.data(), size, packed.data(), packed.size()) == size;
    } else {
        auto* const unpack = find<int(const char*, char*, int, int)>("liblz4.so.1", "LZ4_decompress_safe");
        const int room = static_cast<int>(size);
        whole = unpack != nullptr &&
                unpack(packed.data(), bytes.data(), static_cast<int>(packed.size()), room) == room;
    }
    return whole ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace deft::lean
