// One device's time, by process and by user, from samples of its table.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "cli/common/monitor/usage.hpp"
#include "shm/table/watch.hpp"

namespace deft::cli {

class Accounts {
public:
    /// Those that may run get equal parts of the moment, as from the driver's time-slicing.
    void add_sample(std::span<const shm::ActiveMember> members);

    /// Ends a period of that many seconds, and fills in the device's shares, rates and users' times.
    void settle(DeviceUse& use, double seconds);

private:
    using Owner = std::pair<std::uint64_t, std::uint32_t>;  ///< Its PID namespace and PID.

    struct Account {
        // In this period's samples.
        double running = 0;
        double active = 0;

        Owner owner{};
        std::string user{};  ///< Kept for the period in which the process ends.
        std::optional<std::uint64_t> bursts{};
        std::chrono::nanoseconds held{0};
        double busy_seconds = 0;
        bool alive = false;
    };

    [[nodiscard]] double share_of(double samples) const { return samples_ > 0 ? samples / samples_ : 0; }
    void settle_member(ProcessUse& process, shm::MemberInfo& member, double seconds);

    double samples_ = 0;
    std::map<std::pair<std::uint32_t, std::uint32_t>, Account> members_;  ///< By slot and generation.
    std::map<std::string, UserTime> users_;
};

}  // namespace deft::cli
