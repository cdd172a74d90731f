#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "predictor/kernel_profile.hpp"

namespace deft::scheduler {

/// Identifies functions by name, since their handles differ from run to run. When full, it starts afresh.
class KernelNames {
public:
    /// Lock-free. Empty until learn() has seen the function.
    [[nodiscard]] std::optional<predictor::WorkKey> find(const void* function) const {
        const Known& entry = entries_[place_of(function)];
        if (entry.function.load(std::memory_order_acquire) != function) {
            return std::nullopt;
        }
        return entry.key.load(std::memory_order_relaxed);
    }

    /// `symbol` is its name as the driver gives it, or null.
    void learn(const void* function, const char* symbol);

    [[nodiscard]] std::string name_of(predictor::WorkKey key) const;

private:
    static constexpr std::size_t capacity = 4096;

    struct Known {
        std::atomic<const void*> function;
        std::atomic<predictor::WorkKey> key;
    };

    /// The entry that has this function, or else the unused one where it would go.
    [[nodiscard]] std::size_t place_of(const void* function) const {
        std::size_t place = predictor::combine(0, reinterpret_cast<std::uintptr_t>(function)) >> 32U;
        for (;; ++place) {  // Ends, since the table is never more than three quarters full.
            const void* found = entries_[place % capacity].function.load(std::memory_order_relaxed);
            if (found == function || found == nullptr) {
                return place % capacity;
            }
        }
    }

    std::array<Known, capacity> entries_{};

    mutable std::mutex mutex_;
    std::size_t used_ = 0;
    std::unordered_map<predictor::WorkKey, std::string> names_;
};

}  // namespace deft::scheduler
