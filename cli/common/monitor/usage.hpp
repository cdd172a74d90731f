// Who used each GPU over a short while, for `deft top`, `metrics` and `doctor`. What is unknown is empty.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/status/format.hpp"
#include "support/device.hpp"

namespace deft::cli {

struct ProcessUse {
    std::optional<Process> under_deft;
    /// NVML lists it, and it may be one of those under Deft, whose PID differs here.
    bool may_be_a_member = false;
    std::optional<std::uint32_t> pid;
    std::string user;  ///< Its name, or else its number. Empty if unknown, as is `name`.
    std::string name;
    std::optional<double> share;         ///< Of the GPU's time.
    std::optional<double> busy_seconds;  ///< Since the monitor first saw it.
    std::optional<double> bursts_per_second;
    std::optional<std::uint64_t> memory;

    [[nodiscard]] const shm::MemberInfo* member() const { return under_deft ? &under_deft->member : nullptr; }

    /// All that the application did not allocate itself: the context, its stacks and the loaded code.
    [[nodiscard]] std::optional<std::uint64_t> context_memory() const {
        const std::uint64_t published = under_deft ? under_deft->member.usage.allocated_mib_plus_one : 0;
        const std::uint64_t allocated = (published - 1) * mebibyte;
        const std::uint64_t swapped =
            under_deft ? under_deft->member.swap.value_or(shm::SwapInfo{}).swapped : 0;
        const std::uint64_t all = memory.value_or(0) + swapped;
        return published != 0 && memory && all > allocated ? std::optional(all - allocated) : std::nullopt;
    }

    [[nodiscard]] std::string_view state() const {
        if (under_deft) {
            return state_name(under_deft->member);
        }
        return may_be_a_member ? "unknown" : "outside";
    }
};

struct Sensors {
    std::optional<double> memory_copy;  ///< The share of time in which memory was read or written.
    // Of the whole GPU, also for an instance.
    std::optional<double> watts;
    std::optional<double> watt_limit;
    std::optional<double> celsius;
    std::optional<std::map<std::uint32_t, double>> shares;  ///< By PID, without those that were idle.
};

/// Since the monitor began.
struct UserTime {
    double busy_seconds = 0;
    double reserved_idle_seconds = 0;
};

struct DeviceUse {
    std::string uuid;
    std::optional<Device> device;  ///< Empty if only its table is known.
    std::filesystem::path table;
    Sensors sensors;
    std::optional<double> compute;
    bool compute_is_defts = false;  ///< NVML gave none, so it leaves out the processes without Deft.
    std::vector<ProcessUse> processes;
    std::optional<std::size_t> outsiders;  ///< At least this many processes run without Deft.
    std::vector<std::string> holders;      ///< The users who have reserved it.
    std::map<std::string, UserTime> users;

    [[nodiscard]] std::optional<DeviceMemory> memory() const {
        return device ? device->memory : std::nullopt;
    }

    [[nodiscard]] std::vector<AccountShare> accounts() const {
        std::vector<const shm::MemberInfo*> members;
        for (const ProcessUse& process : processes) {
            if (const shm::MemberInfo* member = process.member()) {
                members.push_back(member);
            }
        }
        return account_shares(members);
    }
};

/// Without the driver's own share where NVML tells it apart, as in nvidia-smi.
inline std::uint64_t used_bytes(const DeviceMemory& memory) {
    return memory.allocated.value_or(memory.total - memory.free);
}

struct Usage {
    std::filesystem::path dir;
    double seconds = 0;  ///< Since the reading before. 0 in the first, which has no shares or rates.
    std::vector<DeviceUse> devices;
    std::size_t queued = 0;             ///< Processes that wait for a device.
    std::string nvml_problem;           ///< Empty if NVML answers for every GPU.
    std::vector<std::string> problems;  ///< One for each file that could not be read.
};

}  // namespace deft::cli
