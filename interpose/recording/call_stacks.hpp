// The call stacks of syncs, as raw addresses. The command turns them into names.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <unordered_map>

#include "report/recording.hpp"

namespace deft::recording {

class CallStacks {
public:
    /// Loads libunwind, so call it under no lock. Without that library it uses glibc's slower unwinder.
    explicit CallStacks(report::Recording& recording);

    /// Adds a sync to the calling thread's stack. Call it under no lock. Of very many short syncs it
    /// takes a sample, so their counts and times are estimates. report::SyncRecord explains `opencl_device`.
    void add(const char* call, std::chrono::nanoseconds waited, std::uint32_t opencl_device = 0);

private:
    /// How many syncs this one stands for; 0 to leave it out.
    std::int64_t weight_of(std::chrono::nanoseconds waited);
    std::uint64_t place_of_module(const std::string& path);

    int (*unwind_)(void**, int);
    std::atomic<std::uint64_t> short_syncs_{0};
    std::mutex mutex_;
    report::Recording& recording_;
    std::unordered_map<std::uint64_t, report::SyncRecord*> known_;
};

}  // namespace deft::recording
