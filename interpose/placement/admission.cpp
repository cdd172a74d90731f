#include "interpose/placement/admission.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>

#include "interpose/driver/api.hpp"
#include "interpose/placement/start.hpp"
#include "interpose/runtime/settings.hpp"
#include "placement/environment.hpp"
#include "placement/explain.hpp"
#include "shm/reservations/ledger.hpp"

namespace deft::placement {
namespace {

/// A bit for each device. Relaxed: a stale value only repeats a check.
constinit std::atomic<std::uint64_t> admitted{0};
constinit std::array<WarnOnce, 64> refusals{};

std::optional<policy::Owner> exclusive_holder(CUdevice device, const Started& start, const Options& options) {
    const policy::Claims claims = shm::read_claims(options.dir);
    for (const policy::Claim& holder : claims.holders) {
        if (holder.need.exclusive && holder.id != start.entry &&
            holder.covers(key_of(driver::uuid_of(device)))) {
            return holder.owner;
        }
    }
    return std::nullopt;
}

/// `deft run` hands its choice down in CUDA_VISIBLE_DEVICES, which many scripts overwrite.
void warn_if_outside_reservation(CUdevice device) {
    const auto inherited = join_inherited();
    if (!inherited) {
        return;
    }
    const std::string uuid = driver::uuid_of(device);
    for (const policy::Claim& holder : shm::read_claims(inherited->dir).holders) {
        if (holder.id == inherited->id.entry && !holder.covers(key_of(uuid))) {
            const auto list = visible_list();
            log(LogLevel::warn,
                "this process has left the reservation that deft run made for it, and uses {}, which others "
                "may be given too: CUDA_VISIBLE_DEVICES is {}; leave that variable as deft run sets it, or "
                "set it before deft run to limit the choice",
                uuid, list ? fmt::format("now \"{}\"", *list) : "no longer set");
        }
    }
}

}  // namespace

bool may_use(CUdevice device) {
    const Started* const start = started();
    const std::size_t place = static_cast<unsigned>(device) % refusals.size();
    const std::uint64_t bit = std::uint64_t{1} << place;
    // Once admitted it is in the device's table, where nobody takes the device for free.
    if (start == nullptr || !start->picked.empty() || (admitted.load(std::memory_order_relaxed) & bit) != 0) {
        return true;
    }
    try {
        // Not settings(): the context may yet fail, and the program may then still change its options.
        const Options options = settings_so_far();
        if (options.mode == Mode::off) {
            admitted.fetch_or(bit, std::memory_order_relaxed);
            return true;
        }
        if (const auto holder = exclusive_holder(device, *start, options)) {
            refusals[place].error("CUDA device {} is held exclusively by {}; DEFT_GPU=auto picks a free one",
                                  device, owner_text(*holder));
            return false;
        }
        warn_if_outside_reservation(device);
    } catch (const std::exception& error) {
        log(LogLevel::debug, "cannot tell whether CUDA device {} is held exclusively: {}", device,
            error.what());
    }
    admitted.fetch_or(bit, std::memory_order_relaxed);
    return true;
}

}  // namespace deft::placement
