// The simulated GPUs and MIG instances, as both the driver and NVML see them.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace deft::sim {

/// A whole GPU, or one of its instances.
struct Part {
    int gpu = 0;
    int instance = -1;

    /// Unique in the machine; a whole GPU's is its index.
    [[nodiscard]] int number() const { return gpu + 100 * (instance + 1); }
    [[nodiscard]] std::array<std::uint8_t, 16> uuid_bytes() const;
    [[nodiscard]] std::string uuid() const;
};

struct Board {
    bool denied = false;  ///< Kept from this process, as by a cgroup.
    bool mig = false;
    std::vector<int> instances{};
};

const std::vector<Board>& boards();

/// What CUDA shows under CUDA_VISIBLE_DEVICES as it is now.
std::vector<Part> visible_parts();

/// Lists this process as a user of the part, until it ends or forget_user().
void note_user(const Part& part);
/// False if it was not listed.
bool forget_user(const Part& part);

struct User {
    unsigned pid;
    std::uint64_t memory;
};
std::vector<User> users_of(const Part& part);

/// From SIMNVML_QUIRKS.
bool has_quirk(const char* name);
/// As NVML shows them under those.
std::vector<User> listed_users_of(const Part& part);

/// What NVML counts for this process on each part that it uses.
std::uint64_t own_memory();

struct Memory {
    std::uint64_t total;
    std::uint64_t reserved;
    std::uint64_t used;

    [[nodiscard]] std::uint64_t free() const { return total - reserved - used; }
};
Memory memory_of(const Part& part);

}  // namespace deft::sim
