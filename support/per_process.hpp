#pragma once

#include <unistd.h>

#include <atomic>
#include <memory>

namespace deft {

/// The one `Value` of this process. A forked child gets a new one, since the parent's may have been locked.
/// Never destroyed: hooks run after destructors. Each call makes a system call.
template <typename Value>
Value& per_process() {
    struct Owned {
        pid_t pid = ::getpid();
        Value value{};
    };
    static constinit std::atomic<Owned*> current{nullptr};
    Owned* found = current.load();
    if (found != nullptr && found->pid == ::getpid()) {
        return found->value;
    }
    auto made = std::make_unique<Owned>();
    return current.compare_exchange_strong(found, made.get()) ? made.release()->value : found->value;
}

}  // namespace deft
