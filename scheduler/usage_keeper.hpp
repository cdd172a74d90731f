#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "config/options.hpp"
#include "usage/record.hpp"

namespace deft::scheduler {

/// Adds up what this process uses of one GPU, and writes it to the usage record from time to time. It may
/// wait for a disk, so it is for the planner's thread. What cannot be written is kept for the next time.
class UsageKeeper {
public:
    /// Totals since the process joined, except for the memory.
    struct Reading {
        std::chrono::nanoseconds at{0};
        std::chrono::nanoseconds gpu_time{0};
        std::chrono::nanoseconds held{0};
        std::uint64_t misses = 0;
        std::optional<std::uint64_t> memory_bytes{};
        bool has_table = true;  ///< If not, the user has been warned of the folders already.
    };

    /// `options` must outlive this object.
    UsageKeeper(const Options& options, std::string name, std::string gpu_uuid, std::chrono::nanoseconds now);

    void step(const Reading& reading);
    /// Writes at once. The memory is taken to be as at the last step.
    void finish(Reading reading);

private:
    void add(const Reading& reading);
    void write();
    void warn(const char* cause) const;

    const Options& options_;
    usage::RecordWriter writer_;
    usage::Subject subject_;

    Reading last_;
    std::chrono::nanoseconds gpu_time_written_{0};
    usage::Amounts unwritten_;  ///< Without the GPU time.
    std::chrono::nanoseconds unwritten_since_;

    std::optional<std::chrono::nanoseconds> first_use_;
    std::chrono::nanoseconds worked_at_{0};
    std::chrono::nanoseconds next_write_{0};
    std::chrono::nanoseconds early_writes_paid_until_{0};
    bool failed_ = false;
};

}  // namespace deft::scheduler
