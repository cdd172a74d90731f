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

/// Lists this process as a user of that much of the part's memory, until it ends or forget_user(). Others
/// see whole MiB, rounded down. False, with nothing changed, if there is no room.
bool use_memory(const Part& part, std::uint64_t bytes);
void forget_user(const Part& part);

struct User {
    unsigned pid;
    std::uint64_t memory;
};
std::vector<User> users_of(const Part& part);

/// From SIMNVML_QUIRKS.
bool has_quirk(const char* name);
/// As NVML shows them under those.
std::vector<User> listed_users_of(const Part& part);

/// What this process's contexts take together on each part, from its first one on.
std::uint64_t context_memory();

struct Memory {
    std::uint64_t total;
    std::uint64_t reserved;
    std::uint64_t used;

    [[nodiscard]] std::uint64_t usable() const { return total - reserved; }
    [[nodiscard]] std::uint64_t free() const { return usable() - used; }
};
Memory memory_of(const Part& part);
Memory memory_without_self(const Part& part);

}  // namespace deft::sim
