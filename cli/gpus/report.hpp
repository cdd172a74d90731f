// What `deft gpus` shows, and its two formats.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "placement/snapshot.hpp"
#include "policy/guarantees.hpp"

namespace deft::cli {

/// A reservation, a place in the queue, or a process that uses Deft without either.
struct DeviceUser {
    std::optional<std::uint32_t> pid;
    std::uint32_t uid = 0;
    std::optional<std::string> user;
    std::string name;
    int priority = 0;
    std::optional<policy::Claim> claim;
    std::optional<std::chrono::nanoseconds> idle_for;  ///< Empty until it has a context; 0 while active.
};

struct DeviceReport {
    Device device;
    policy::Occupancy occupancy;
    std::vector<DeviceUser> users;
    std::vector<policy::AccountUse> accounts;
};

struct GpusReport {
    std::vector<DeviceReport> devices;
    std::vector<DeviceUser> queue;
};

GpusReport report_on(const placement::Snapshot& snapshot, std::span<const policy::MemoryUse> uses);

/// "free", "shared", "exclusive", "unusable", or "unknown" if NVML tells nothing of its use.
std::string_view state_name(const DeviceReport& report);

/// Memory reserved by a holder on that device.
std::optional<std::uint64_t> reserved_bytes(const DeviceUser& user, const Device& device);

std::string gpus_text(const GpusReport& report);
std::string gpus_json(const GpusReport& report);

}  // namespace deft::cli
