#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "interpose/driver/cuda.hpp"
#include "predictor/kernel_profile.hpp"

namespace deft::profiling {

/// Identifies functions by name, since their handles differ from run to run. When full, it starts afresh.
class KernelNames {
public:
    /// Lock-free. Empty until learn() has seen the function.
    [[nodiscard]] std::optional<predictor::WorkKey> find(CUfunction function) const {
        const Entry& entry = entries_[place_of(function)];
        if (entry.function.load(std::memory_order_acquire) != function) {
            return std::nullopt;
        }
        return entry.key.load(std::memory_order_relaxed);
    }

    /// Asks the driver, so `function` must just have been launched with success.
    void learn(CUfunction function);

    [[nodiscard]] std::string name_of(predictor::WorkKey key) const;

private:
    static constexpr std::size_t capacity = 4096;

    struct Entry {
        std::atomic<CUfunction> function;
        std::atomic<predictor::WorkKey> key;
    };

    /// The entry that has this function, or else the unused one where it would go.
    [[nodiscard]] std::size_t place_of(CUfunction function) const {
        std::size_t place = predictor::combine(0, reinterpret_cast<std::uintptr_t>(function)) >> 32U;
        for (;; ++place) {  // Ends, since the table is never more than three quarters full.
            CUfunction found = entries_[place % capacity].function.load(std::memory_order_relaxed);
            if (found == function || found == nullptr) {
                return place % capacity;
            }
        }
    }

    std::array<Entry, capacity> entries_{};

    mutable std::mutex mutex_;
    std::size_t used_ = 0;
    std::unordered_map<predictor::WorkKey, std::string> names_;
};

}  // namespace deft::profiling
