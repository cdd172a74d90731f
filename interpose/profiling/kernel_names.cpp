#include "interpose/profiling/kernel_names.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>

#include "interpose/driver/api.hpp"

namespace deft::profiling {
namespace {

std::string ask_driver(CUfunction function) {
    // A launch takes either kind of handle. Drivers before CUDA 12.3 name neither.
    const char* name = nullptr;
    if (driver::function_name(&name, function) != CUDA_SUCCESS &&
        driver::kernel_name(&name, reinterpret_cast<CUkernel>(function)) != CUDA_SUCCESS) {
        name = nullptr;
    }
    return name != nullptr ? name : fmt::format("the kernel at {}", fmt::ptr(function));
}

std::string readable(const std::string& name) {
    constexpr std::size_t longest_name = 200;  // Templates make names of many kilobytes.
    const std::unique_ptr<char, void (*)(void*)> demangled(
        name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
        std::free);
    return (demangled != nullptr ? std::string(demangled.get()) : name).substr(0, longest_name);
}

}  // namespace

void KernelNames::learn(CUfunction function) {
    const std::string name = ask_driver(function);
    const predictor::WorkKey key = predictor::key_of_text(name);
    std::string shown = readable(name);

    const std::lock_guard lock(mutex_);
    if (++used_ > capacity / 4 * 3) {
        for (Entry& entry : entries_) {
            entry.function.store(nullptr, std::memory_order_relaxed);
        }
        names_.clear();
        used_ = 1;
    }
    names_.try_emplace(key, std::move(shown));
    Entry& entry = entries_[place_of(function)];
    entry.key.store(key, std::memory_order_relaxed);
    entry.function.store(function, std::memory_order_release);
}

std::string KernelNames::name_of(predictor::WorkKey key) const {
    const std::lock_guard lock(mutex_);
    const auto found = names_.find(key);
    return found != names_.end() ? found->second : "an unknown kernel";
}

}  // namespace deft::profiling
