// The call stacks of syncs, as raw addresses. The command turns them into names.
#pragma once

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

    /// Adds a sync to the calling thread's stack. Call it under no lock.
    void add(const char* call, std::chrono::nanoseconds waited);

private:
    std::uint64_t place_of_module(const std::string& path);

    int (*unwind_)(void**, int);
    std::mutex mutex_;
    report::Recording& recording_;
    std::unordered_map<std::uint64_t, report::SyncRecord*> known_;
};

}  // namespace deft::recording
