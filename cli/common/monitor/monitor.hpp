// Follows the GPUs over time, through the tables and, where it works, NVML.
#pragma once

#include <chrono>
#include <filesystem>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <tuple>

#include "cli/common/monitor/accounts.hpp"
#include "cli/common/monitor/sensors.hpp"
#include "cli/common/user_names.hpp"
#include "policy/claim.hpp"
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
    using Clock = std::chrono::steady_clock;

    struct Followed {
        std::optional<shm::TableWatch> watch;
        std::optional<Clock::time_point> watched_at;
        Accounts accounts;
    };

    /// For the tables and reservations that come and go between two readings.
    void search();

    std::vector<Device> read_devices(std::string& problem);
    void add_outsiders(DeviceUse& use, const std::vector<DeviceProcess>& listed);
    void add_holders(Usage& usage);
    std::vector<std::string> holders_of(DeviceKey device, const policy::Claims& claims);
    /// `Reporter` is as for ProcessView::identify().
    template <typename Reporter>
    std::string user_of(const Reporter& process);
    std::string user_text(std::uint32_t uid);

    std::filesystem::path dir_;
    std::optional<Nvml> nvml_;
    Clock::time_point next_restart_;  ///< The earliest time for a new NVML session.
    SensorReader sensors_;
    UserNames user_names_;
    std::map<DeviceKey, Followed> followed_;
    std::optional<Clock::time_point> read_at_;
    Clock::time_point searched_at_;
    std::optional<ProcessView> view_;  ///< Only within one call of sample() or read(), and made when needed.
    /// By PID namespace, PID and the uid that it gave, since the last reading.
    std::map<std::tuple<std::uint64_t, std::uint32_t, std::uint32_t>, std::string> known_users_;
    std::minstd_rand random_{std::random_device{}()};
};

}  // namespace deft::cli
