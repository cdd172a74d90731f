#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <span>

#include "predictor/kernel_profile.hpp"

namespace deft::scheduler {

/// Notices when a process has turned to other work than its plan was made for. Thread-safe and relaxed: a
/// race moves that moment by a launch.
class PlannedWork {
public:
    /// For the planner: the functions and graphs of the workload. Without any, nothing counts as other work.
    void set(std::span<const predictor::WorkKey> keys) {
        std::array<std::uint64_t, words> bits{};
        bits.fill(keys.empty() ? UINT64_MAX : 0);
        for (const predictor::WorkKey key : keys) {
            bits[word_of(key)] |= bit_of(key);
        }
        for (std::size_t word = 0; word < words; ++word) {
            unplanned_[word].store(~bits[word], relaxed);
        }
        other_work_.store({}, relaxed);
    }

    void launching(predictor::WorkKey key, std::chrono::nanoseconds cost) {
        const bool unplanned = (unplanned_[word_of(key)].load(relaxed) & bit_of(key)) != 0;
        other_work_.store(unplanned ? other_work_.load(relaxed) + cost : std::chrono::nanoseconds(0),
                          relaxed);
    }

    /// Nothing of the plan has been launched for a good while.
    [[nodiscard]] bool outdated() const { return other_work_.load(relaxed) > std::chrono::milliseconds(20); }

private:
    static constexpr auto relaxed = std::memory_order_relaxed;
    static constexpr std::size_t words = 256;

    static std::size_t word_of(predictor::WorkKey key) { return (key >> 32U) % words; }
    static std::uint64_t bit_of(predictor::WorkKey key) { return std::uint64_t{1} << (key >> 58U); }

    std::array<std::atomic<std::uint64_t>, words> unplanned_{};
    std::atomic<std::chrono::nanoseconds> other_work_{};
};

}  // namespace deft::scheduler
