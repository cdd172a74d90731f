#pragma once

#include <array>
#include <chrono>
#include <cstddef>

namespace deft::scheduler {

/// A process's part of the GPU's time in about the last two seconds.
class RecentUse {
public:
    /// `gpu_time` is a total.
    double update(std::chrono::nanoseconds gpu_time, std::chrono::nanoseconds now) {
        if (readings_[latest_].at.count() == 0) {
            readings_.fill({now - interval, gpu_time});
        }
        if (now - readings_[latest_].at >= interval) {
            latest_ = (latest_ + 1) % readings_.size();
            readings_[latest_] = {now, gpu_time};
        }
        const Reading& oldest = readings_[(latest_ + 1) % readings_.size()];
        return std::chrono::duration<double>(gpu_time - oldest.gpu_time) / (now - oldest.at);
    }

private:
    static constexpr std::chrono::milliseconds interval{250};

    struct Reading {
        std::chrono::nanoseconds at{0};
        std::chrono::nanoseconds gpu_time{0};
    };

    std::array<Reading, 8> readings_{};
    std::size_t latest_ = 0;
};

}  // namespace deft::scheduler
