#include "cli/common/monitor/sensors.hpp"

#include <algorithm>
#include <vector>

#include "support/nvml_function.hpp"

namespace deft::cli {
namespace {

constexpr double percent = 0.01;
constexpr double milliwatt = 0.001;

struct Api {
    void* library = ::dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD);
    NvmlFunction<decltype(&nvmlDeviceGetHandleByUUID)> handle{library, "nvmlDeviceGetHandleByUUID"};
    NvmlFunction<decltype(&nvmlDeviceGetUtilizationRates)> rates{library, "nvmlDeviceGetUtilizationRates"};
    NvmlFunction<decltype(&nvmlDeviceGetPowerUsage)> power{library, "nvmlDeviceGetPowerUsage"};
    NvmlFunction<decltype(&nvmlDeviceGetEnforcedPowerLimit)> limit{library,
                                                                   "nvmlDeviceGetEnforcedPowerLimit"};
    NvmlFunction<decltype(&nvmlDeviceGetProcessUtilization)> samples{library,
                                                                     "nvmlDeviceGetProcessUtilization"};
    // Deprecated, but older drivers lack its successor.
    NvmlFunction<nvmlReturn_t (*)(nvmlDevice_t, nvmlTemperatureSensors_t, unsigned*)> temperature{
        library, "nvmlDeviceGetTemperature"};
};

const Api& api() {
    static const Api found;
    return found;
}

template <typename Query, typename... Args>
std::optional<double> value_of(double unit, const Query& query, Args... args) {
    unsigned value = 0;
    return query(args..., &value) == NVML_SUCCESS ? std::optional(value * unit) : std::nullopt;
}

using Sample = nvmlProcessUtilizationSample_t;

std::optional<std::vector<Sample>> samples_since(nvmlDevice_t gpu, unsigned long long time) {
    constexpr unsigned spare = 64;
    constexpr unsigned most = 1U << 16U;
    unsigned count = 0;
    std::vector<Sample> samples;
    nvmlReturn_t result = api().samples(gpu, nullptr, &count, time);
    if (result == NVML_ERROR_INSUFFICIENT_SIZE) {
        count = std::min(count, most) + spare;
        samples.resize(count);
        result = api().samples(gpu, samples.data(), &count, time);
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
    if (api().handle(device.gpu_uuid.c_str(), &gpu) != NVML_SUCCESS) {
        return sensors;
    }
    sensors.watts = value_of(milliwatt, api().power, gpu);
    sensors.watt_limit = value_of(milliwatt, api().limit, gpu);
    sensors.celsius = value_of(1, api().temperature, gpu, NVML_TEMPERATURE_GPU);
    if (device.mig) {
        return sensors;
    }
    if (nvmlUtilization_t rates{}; api().rates(gpu, &rates) == NVML_SUCCESS) {
        sensors.memory_copy = rates.memory * percent;
    }
    unsigned long long& latest = latest_sample_[device.uuid];
    if (auto samples = samples_since(gpu, latest)) {
        sensors.shares = shares_in(std::move(*samples), latest);
    }
    return sensors;
}

}  // namespace deft::cli
