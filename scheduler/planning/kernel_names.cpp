#include "scheduler/planning/kernel_names.hpp"

#include <cxxabi.h>
#include <fmt/format.h>

#include <cstdlib>
#include <memory>

namespace deft::scheduler {
namespace {

std::string readable(const std::string& name) {
    constexpr std::size_t longest_name = 200;  // Templates make names of many kilobytes.
    const std::unique_ptr<char, void (*)(void*)> demangled(
        name.starts_with("_Z") ? abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr) : nullptr,
        std::free);
    return (demangled != nullptr ? std::string(demangled.get()) : name).substr(0, longest_name);
}

}  // namespace

void KernelNames::learn(const void* function, const char* symbol) {
    const std::string name = symbol != nullptr ? symbol : fmt::format("the kernel at {}", function);
    const predictor::WorkKey key = predictor::key_of_text(name);
    std::string shown = readable(name);

    const std::lock_guard lock(mutex_);
    if (++used_ > capacity / 4 * 3) {
        for (Known& entry : entries_) {
            entry.function.store(nullptr, std::memory_order_relaxed);
        }
        names_.clear();
        used_ = 1;
    }
    names_.try_emplace(key, std::move(shown));
    Known& entry = entries_[place_of(function)];
    entry.key.store(key, std::memory_order_relaxed);
    entry.function.store(function, std::memory_order_release);
}

std::string KernelNames::name_of(predictor::WorkKey key) const {
    const std::lock_guard lock(mutex_);
    const auto found = names_.find(key);
    return found != names_.end() ? found->second : "an unknown kernel";
}

}  // namespace deft::scheduler
