#pragma once

#include <mutex>

namespace deft {

/// A value that only one thread at a time can reach.
template <typename Value>
class Locked {
public:
    template <typename Action>
    auto with(Action action) {
        const std::lock_guard lock(mutex_);
        return action(value_);
    }

private:
    std::mutex mutex_;
    Value value_;
};

}  // namespace deft
