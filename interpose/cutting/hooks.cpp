#include "interpose/cutting/hooks.hpp"

namespace deft::cutting {
namespace {

int destroy(int (*real)(void*), void* handle) {
    return real(handle);
}

constexpr std::array table{routing::library_hook<destroy>("cublasDestroy_v2")};

}  // namespace

std::span<const routing::LibraryHook> hooks() {
    return table;
}

}  // namespace deft::cutting
