#include "cli/monitor/sensors.hpp"

#include <dlfcn.h>
#include <nvml.h>

#include <algorithm>
#include <vector>

namespace deft::cli {
namespace {

constexpr double percent = 0.01;
constexpr double milliwatt = 0.001;

/// Each argument must have exactly the type that nvml.h gives it.
template <typename... Args>
nvmlReturn_t ask(const char* name, Args... args) {
    static void* const library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD);
    const auto function = reinterpret_cast<nvmlReturn_t (*)(Args...)>(::dlsym(library, name));
    return function != nullptr ? function(args...) : NVML_ERROR_FUNCTION_NOT_FOUND;
}

template <typename... Args>
std::optional<double> value_of(double unit, const char* name, Args... args) {
    unsigned value = 0;
    return ask(name, args..., &value) == NVML_SUCCESS ? std::optional(value * unit) : std::nullopt;
}

using Sample = nvmlProcessUtilizationSample_t;

std::optional<std::vector<Sample>> samples_since(nvmlDevice_t gpu, unsigned long long time) {
    constexpr unsigned spare = 64;
    constexpr unsigned most = 1U << 16U;
    unsigned count = 0;
    std::vector<Sample> samples;
    nvmlReturn_t result =
        ask("nvmlDeviceGetProcessUtilization", gpu, static_cast<Sample*>(nullptr), &count, time);
    if (result == NVML_ERROR_INSUFFICIENT_SIZE) {
        count = std::min(count, most) + spare;
        samples.resize(count);
        result = ask("nvmlDeviceGetProcessUtilization", gpu, samples.data(), &count, time);
    }
    samples.resize(result == NVML_SUCCESS ? std::min<std::size_t>(count, samples.size()) : 0);
    // "Not found" says that all were idle.
    return result == NVML_SUCCESS || result == NVML_ERROR_NOT_FOUND ? std::optional(samples) : std::nullopt;
}

/// Each process's latest.
std::map<std::uint32_t, double> shares_in(std::vector<Sample> samples, unsigned long long& latest) {
    std::ranges::sort(samples, {}, &Sample::timeStamp);
    std::map<std::uint32_t, double> shares;
    for (const Sample& sample : samples) {
        shares[sample.pid] = std::min(sample.smUtil * percent, 1.0);
        latest = std::max(latest, sample.timeStamp);
    }
    return shares;
}

}  // namespace

Sensors SensorReader::read(const Device& device) {
    Sensors sensors;
    nvmlDevice_t gpu{};
    if (ask("nvmlDeviceGetHandleByUUID", device.gpu_uuid.c_str(), &gpu) != NVML_SUCCESS) {
        return sensors;
    }
    sensors.watts = value_of(milliwatt, "nvmlDeviceGetPowerUsage", gpu);
    sensors.watt_limit = value_of(milliwatt, "nvmlDeviceGetEnforcedPowerLimit", gpu);
    sensors.celsius = value_of(1, "nvmlDeviceGetTemperature", gpu, NVML_TEMPERATURE_GPU);
    if (device.mig) {
        return sensors;
    }
    if (nvmlUtilization_t rates{}; ask("nvmlDeviceGetUtilizationRates", gpu, &rates) == NVML_SUCCESS) {
        sensors.memory_copy = rates.memory * percent;
    }
    unsigned long long& latest = latest_sample_[device.uuid];
    if (auto samples = samples_since(gpu, latest)) {
        sensors.shares = shares_in(std::move(*samples), latest);
    }
    return sensors;
}

}  // namespace deft::cli
