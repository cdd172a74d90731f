// Follows the GPUs over time, through the tables and, where it works, NVML.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>

#include "cli/common/monitor/accounts.hpp"
#include "cli/common/monitor/sensors.hpp"
#include "cli/common/user_names.hpp"
#include "support/nvml.hpp"

namespace deft::cli {

class Monitor {
public:
    explicit Monitor(std::filesystem::path dir) : dir_(std::move(dir)) {}

    /// Notes who has work now. Returns the pause until the next sample, which is `mean_pause` on average.
    std::chrono::nanoseconds sample(std::chrono::nanoseconds mean_pause);

    /// With the shares of the time since the last call. It reports problems in the result.
    Usage read();

private:
    struct Followed {
        std::optional<shm::TableWatch> watch;
        Accounts accounts;
    };

    std::vector<Device> read_devices(std::string& problem);
    void add_outsiders(DeviceUse& use, const std::vector<DeviceProcess>& listed);
    void add_holders(Usage& usage, const ProcessView& view);
    std::string user_text(std::uint32_t uid);

    std::filesystem::path dir_;
    std::optional<Nvml> nvml_;
    std::chrono::steady_clock::time_point next_restart_;  ///< The earliest time for a new NVML session.
    SensorReader sensors_;
    UserNames user_names_;
    std::map<DeviceKey, Followed> followed_;
    std::optional<std::chrono::steady_clock::time_point> read_at_;
    std::minstd_rand random_{std::random_device{}()};
};

}  // namespace deft::cli
