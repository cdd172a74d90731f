// One device's time, by process and by user. GPU time comes from the members' meters, which stay in the table
// when they leave. Samples say who has work at each moment.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cli/common/monitor/usage.hpp"
#include "shm/table/watch.hpp"

namespace deft::cli {

class Accounts {
public:
    using UserOf = std::function<std::string(const shm::SlotSample&)>;

    /// The users who have reserved the device, from now on.
    void set_holders(std::vector<std::string> users) { holders_ = std::move(users); }

    /// `elapsed` is the time since the table was last looked at. `user_of` is asked once for each process
    /// that has work.
    void add_sample(std::span<const shm::SlotSample> slots, std::chrono::nanoseconds elapsed,
                    const UserOf& user_of);

    /// Ends a period of that many seconds, and fills in the device's shares, rates and users' times.
    void settle(DeviceUse& use, double seconds);

private:
    struct Owner {
        std::uint32_t generation = 0;
        // A table that takes another's place counts its generations afresh.
        std::uint64_t pid_namespace = 0;
        std::uint32_t pid = 0;

        bool operator==(const Owner&) const = default;
    };

    struct Account {
        Owner owner{};
        std::string user{};
        double running = 0;  ///< In this period's samples, each split between those that may run.
        std::optional<std::uint64_t> bursts{};
        std::chrono::nanoseconds held{0};
        std::chrono::nanoseconds gpu_time{0};
        std::chrono::nanoseconds unbooked{
            0};  ///< The time for which it has been watched, less its busy time.
        double busy_seconds = 0;
    };

    [[nodiscard]] double share_of(double samples) const { return samples_ > 0 ? samples / samples_ : 0; }
    Account& account_of(std::uint32_t slot, const Owner& owner);
    /// `gpu_time` is its meter's total.
    void book(Account& account, std::chrono::nanoseconds gpu_time, std::chrono::nanoseconds elapsed);
    void settle_member(ProcessUse& process, shm::MemberInfo& member, double seconds);

    // In this period.
    double samples_ = 0;
    double running_samples_ = 0;
    std::map<std::string, double> idle_samples_;  ///< By holder.

    std::vector<std::string> holders_;
    std::map<std::uint32_t, Account> members_;  ///< By slot.
    std::map<std::string, UserTime> users_;
};

}  // namespace deft::cli
