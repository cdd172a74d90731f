#include "interpose/placement/admission.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <exception>

#include "interpose/driver/api.hpp"
#include "interpose/memory/shared_device.hpp"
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

/// The first of the device's exclusive holders that does not lend it to that priority.
std::optional<policy::Owner> holder_in_the_way(std::vector<policy::Claim>& holders,
                                               const memory::SharedDevice& device, int priority) {
    find_lenders(holders, device.dir(), members_of(device.uuid(), device.dir()));
    for (const policy::Claim& holder : holders) {
        if (priority <= holder.lends_above.value_or(priority)) {
            return holder.owner;
        }
    }
    return std::nullopt;
}

/// For a device that the process has not reserved.
std::optional<policy::Owner> exclusive_holder(memory::SharedDevice& device, const Options& options) {
    std::vector<policy::Claim> holders = shm::read_claims(options.dir).holders;
    std::erase_if(holders,
                  [&](const auto& holder) { return !holder.need.exclusive || !holder.covers(device.key()); });
    if (holders.empty()) {
        return std::nullopt;
    }
    if (auto holder = holder_in_the_way(holders, device, options.priority)) {
        return holder;
    }
    // A lender that wakes says so and then looks for borrowers, so one of the two sees the other.
    if (!device.set_borrowing(true)) {
        return holders.front().owner;
    }
    auto holder = holder_in_the_way(holders, device, options.priority);
    device.set_borrowing(!holder);
    return holder;
}

/// The other processes of a `deft run` may have parked, and lent the device.
std::optional<std::uint32_t> borrower_of(memory::SharedDevice& device) {
    device.set_presence(policy::Presence::resident);
    device.arrive();
    const std::optional<std::uint32_t> borrower = borrower_of_own_devices();
    if (borrower) {
        device.set_presence(policy::Presence::parked);
    }
    return borrower;
}

/// Why the process may not use the device, if so.
std::optional<std::string> obstacle_to(CUdevice ordinal, const Options& options) {
    memory::SharedDevice& device = memory::SharedDevice::of(ordinal);
    if (const policy::Claim* const own = own_reservation(); own != nullptr && own->covers(device.key())) {
        if (const auto borrower = borrower_of(device)) {
            return fmt::format(
                "was lent to a more urgent process (PID {}) while this command was parked; try again once "
                "that has ended",
                *borrower);
        }
    } else if (const auto holder = exclusive_holder(device, options)) {
        return fmt::format("is held exclusively by {}; DEFT_GPU=auto picks a free one", owner_text(*holder));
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
    if (start == nullptr || (admitted.load(std::memory_order_relaxed) & bit) != 0) {
        return true;
    }
    try {
        // Not settings(): the context may yet fail, and the program may then still change its options.
        const Options options = settings_so_far();
        if (options.mode == Mode::off) {
            admitted.fetch_or(bit, std::memory_order_relaxed);
            return true;
        }
        if (const auto obstacle = obstacle_to(device, options)) {
            refusals[place].error("CUDA device {} {}", device, *obstacle);
            return false;
        }
        if (start->picked.empty()) {
            warn_if_outside_reservation(device);
        }
    } catch (const std::exception& error) {
        log(LogLevel::debug, "cannot tell whether CUDA device {} is held exclusively: {}", device,
            error.what());
    }
    admitted.fetch_or(bit, std::memory_order_relaxed);
    return true;
}

std::optional<std::uint32_t> borrower_of_own_devices() {
    const policy::Claim* const own = own_reservation();
    const memory::SharedDevice* const device = memory::SharedDevice::first();
    if (own == nullptr || !own->need.exclusive || device == nullptr) {
        return std::nullopt;
    }
    try {
        return policy::borrower_from(*own, shm::read_claims(device->dir()).holders,
                                     shm::read_memory_uses(device->dir()));
    } catch (const std::exception& error) {
        log(LogLevel::debug, "cannot tell whether a device is lent: {}", error.what());
        return std::nullopt;
    }
}

}  // namespace deft::placement
