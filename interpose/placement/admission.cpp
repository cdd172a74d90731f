#include "interpose/placement/admission.hpp"

#include <atomic>
#include <cstdint>
#include <exception>

#include "interpose/driver/api.hpp"
#include "interpose/placement/start.hpp"
#include "interpose/runtime/settings.hpp"
#include "placement/explain.hpp"
#include "shm/reservations/ledger.hpp"

namespace deft::placement {
namespace {

/// A bit for each device. Relaxed: a stale value only repeats a check or a message.
constinit std::atomic<std::uint64_t> admitted{0};
constinit std::atomic<std::uint64_t> refused{0};

std::optional<policy::Owner> exclusive_holder(CUdevice device, const Started& start) {
    // The context may yet fail, which must leave the options open.
    const Options options = settings_so_far();
    if (options.mode == Mode::off) {
        return std::nullopt;
    }
    const policy::Claims claims = shm::read_claims(options.dir);
    for (const policy::Claim& holder : claims.holders) {
        if (holder.need.exclusive && holder.id != start.entry &&
            holder.covers(key_of(driver::uuid_of(device)))) {
            return holder.owner;
        }
    }
    return std::nullopt;
}

}  // namespace

bool may_use(CUdevice device) {
    const Started* const start = started();
    const std::uint64_t bit = std::uint64_t{1} << (static_cast<unsigned>(device) % 64);
    // Once admitted it is in the device's table, where nobody takes the device for free.
    if (start == nullptr || !start->picked.empty() || (admitted.load(std::memory_order_relaxed) & bit) != 0) {
        return true;
    }
    try {
        if (const auto holder = exclusive_holder(device, *start)) {
            if ((refused.fetch_or(bit, std::memory_order_relaxed) & bit) == 0) {
                log(LogLevel::error,
                    "CUDA device {} is held exclusively by {}; DEFT_GPU=auto picks a free one", device,
                    owner_text(*holder));
            }
            return false;
        }
    } catch (const std::exception& error) {
        log(LogLevel::debug, "cannot tell whether CUDA device {} is held exclusively: {}", device,
            error.what());
    }
    admitted.fetch_or(bit, std::memory_order_relaxed);
    return true;
}

}  // namespace deft::placement
