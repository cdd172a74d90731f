#pragma once

#include <cstdint>
#include <string>
#include <utility>

#include "scheduler/tracing/lane.hpp"
#include "shm/table/membership.hpp"

namespace deft::scheduler {

/// When a process with DEFT_SWAP was swapped, for whom, and where its memory was.
class SwapLane {
public:
    SwapLane(const shm::Membership& membership, std::uint32_t process, int device);

    void label(std::string& out) const;
    /// Adds what has changed since the last look.
    void look(std::string& out);
    /// Less often, since the figures change with every allocation.
    void count_memory(std::string& out);
    /// What a new file needs to show the present state: a swap that is under way, and the latest figures.
    void repeat_state(std::string& out) const;
    void finish(std::string& out);

private:
    const shm::Membership& membership_;
    int device_;
    Lane lane_;
    std::pair<std::uint32_t, std::uint32_t> eviction_seen_{};  ///< Its count, and for which PID.
    std::pair<std::uint64_t, std::uint64_t> memory_seen_{};
    std::string memory_line_;
};

}  // namespace deft::scheduler
