#include "tests/apps/driver.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <utility>

namespace deft::apps {
namespace {

constexpr int first_per_thread_version = 7000;

void* open_library(const std::string& path) {
    void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        throw std::runtime_error(dlerror());
    }
    return library;
}

std::string imports_path() {
    return std::filesystem::read_symlink("/proc/self/exe").replace_filename("libcuda_imports.so");
}

}  // namespace

Resolver::Resolver(Route route)
    : route_(std::move(route)),
      library_(open_library(route_.kind == "import" ? imports_path() : "libcuda.so.1")) {
    if (route_.kind == "proc_v1") {
        get_proc_v1_ = reinterpret_cast<decltype(get_proc_v1_)>(dlsym(library_, "cuGetProcAddress"));
        get_proc_v1_ =
            reinterpret_cast<decltype(get_proc_v1_)>(look_up("cuGetProcAddress", 11030, 0).function);
    } else if (route_.kind == "proc") {
        get_proc_ = reinterpret_cast<decltype(get_proc_)>(dlsym(library_, "cuGetProcAddress_v2"));
        get_proc_ = reinterpret_cast<decltype(get_proc_)>(
            look_up("cuGetProcAddress", std::max(route_.version, 12000), 0).function);
    }
}

Lookup Resolver::look_up(const char* name, int version, cuuint64_t flags) const {
    Lookup found;
    if (get_proc_v1_ != nullptr) {
        found.result = get_proc_v1_(name, &found.function, version, flags);
    } else if (get_proc_ != nullptr) {
        found.result = get_proc_(name, &found.function, version, flags, &found.status);
    } else {
        throw std::runtime_error("no cuGetProcAddress on this route");
    }
    return found;
}

void* Resolver::resolve(const std::string& symbol, const char* name, int first, int last,
                        const char* suffix) const {
    const std::string variant = route_.per_thread ? symbol + suffix : symbol;
    if (route_.kind == "import") {
        return reinterpret_cast<void* (*)(const char*)>(dlsym(library_, "imported_function"))(
            variant.c_str());
    }
    if (route_.kind == "dlsym") {
        return dlsym(library_, variant.c_str());
    }
    const int lowest = variant == symbol ? first : std::max(first, first_per_thread_version);
    const int version = std::max(lowest, last != 0 ? std::min(route_.version, last) : route_.version);
    return look_up(name, version, route_.per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM : 0)
        .function;
}

}  // namespace deft::apps
