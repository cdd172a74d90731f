#include "scheduler/tracing/swap_lane.hpp"

#include <fmt/format.h>

#include "shm/table/swap_info.hpp"
#include "support/device.hpp"
#include "support/text.hpp"

namespace deft::scheduler {

SwapLane::SwapLane(const shm::Membership& membership, std::uint32_t process, int device)
    : membership_(membership),
      device_(device),
      lane_(process, static_cast<std::uint32_t>(1001 + device), "swapped") {}  // Below all other lanes.

void SwapLane::label(std::string& out) const {
    lane_.label(out, fmt::format("device {} swaps", device_));
}

void SwapLane::look(std::string& out) {
    const shm::SwapStatistics& shown = membership_.statistics().swap;
    const bool swapped = membership_.status().is(shm::Status::swapped);
    if (swapped) {
        lane_.open(out, shm::now());
    }
    // The count rises last, so it is read first.
    const std::uint32_t evictions = shown.evictions.load();
    const std::pair eviction{evictions, shown.for_pid.load()};
    if (std::exchange(eviction_seen_, eviction) != eviction && evictions != 0) {
        lane_.mark(out, "made room", shm::now(),
                   fmt::format(R"("name":{},"pid":{})", in_quotes(shown.for_name.load()), eviction.second));
    }
    if (!swapped) {
        lane_.close(out, shm::now());
    }
}

void SwapLane::count_memory(std::string& out) {
    const shm::SwapInfo info = shm::swap_info(membership_.statistics());
    const std::pair memory{info.resident / mebibyte, info.swapped / mebibyte};
    if (std::exchange(memory_seen_, memory) != memory) {
        memory_line_.clear();
        lane_.count(memory_line_, fmt::format("device {} MiB", device_), shm::now(),
                    fmt::format(R"("resident":{},"swapped":{})", memory.first, memory.second));
        out += memory_line_;
    }
}

void SwapLane::repeat_state(std::string& out) const {
    lane_.repeat_start(out);
    out += memory_line_;
}

void SwapLane::finish(std::string& out) {
    look(out);
    lane_.close(out, shm::now());
}

}  // namespace deft::scheduler
