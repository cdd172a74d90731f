// Workloads and rivals for the predictor's tests.
#pragma once

#include <chrono>
#include <cmath>
#include <random>

#include "config/options.hpp"
#include "predictor/workload.hpp"

namespace deft::predictor {

inline double in_us(std::chrono::nanoseconds time) {
    return std::chrono::duration<double, std::micro>(time).count();
}

inline std::chrono::nanoseconds from_us(double time) {
    return std::chrono::nanoseconds(std::llround(time * 1000));
}

/// Seeded, and the same with every standard library, which the library's distributions are not.
class Dice {
public:
    explicit Dice(unsigned seed) : engine_(seed) {}

    double between(double low, double high) {
        return low + (high - low) * std::ldexp(static_cast<double>(engine_() >> 11U), -53);
    }
    double log_between(double low, double high) { return low * std::pow(high / low, between(0, 1)); }
    double exponential(double mean) { return -mean * std::log(1 - between(0, 1)); }

private:
    std::mt19937_64 engine_;
};

/// One request of equal kernels.
inline Workload equal_kernels(std::size_t count, std::chrono::nanoseconds gpu_time,
                              std::chrono::nanoseconds host_time = std::chrono::microseconds(4)) {
    Workload workload;
    workload.launches.assign(count, {.gpu_time = gpu_time, .host_time = host_time});
    workload.launches.front().after_wait = true;
    workload.names = {"kernel"};
    return workload;
}

inline Rival make_rival(int priority, std::chrono::nanoseconds latency, double rate_hz = 30,
                        std::optional<std::chrono::nanoseconds> deadline = std::nullopt) {
    Rival rival;
    rival.priority = priority;
    rival.traffic.rate_hz = rate_hz;
    rival.traffic.latency = latency;
    rival.traffic.deadline = deadline;
    return rival;
}

}  // namespace deft::predictor
