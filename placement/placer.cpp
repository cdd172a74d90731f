#include "placement/placer.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "config/account.hpp"
#include "placement/environment.hpp"
#include "placement/explain.hpp"
#include "placement/snapshot.hpp"
#include "placement/waiting.hpp"
#include "policy/guarantees.hpp"
#include "policy/placement.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/container.hpp"

namespace deft::placement {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

std::vector<DeviceKey> keys_of(const Snapshot& snapshot, const policy::Selection& selection) {
    std::vector<DeviceKey> keys;
    for (const std::size_t i : selection) {
        keys.push_back(snapshot.devices[i].key());
    }
    return keys;
}

std::uint64_t total_memory(const Device& device) {
    return device.capacity().value_or(DeviceMemory{}).total;
}

/// Whether processes are at work whose reservations may have been lost with an earlier ledger. They show as
/// Deft processes that hold nothing, or as strangers if the priority tables were lost too.
bool may_have_lost_holders(const Snapshot& snapshot, const policy::Selection& chosen) {
    const std::vector<policy::Occupancy>& all = snapshot.occupancies;
    return std::ranges::any_of(all, [](const policy::Occupancy& one) { return one.unreserved != 0; }) ||
           std::ranges::any_of(chosen, [&](std::size_t i) { return all[i].load() > all[i].holders; });
}

std::vector<policy::Claim> lenders_of(const Snapshot& snapshot, const policy::Selection& chosen) {
    std::vector<policy::Claim> lenders = snapshot.claims.holders;
    std::erase_if(lenders, [&](const policy::Claim& holder) {
        return !holder.lent || std::ranges::none_of(chosen, [&](std::size_t i) {
            return holder.covers(snapshot.devices[i].key());
        });
    });
    return lenders;
}

class Placer {
public:
    Placer(const Nvml& nvml, const Options& options, const Applicant& applicant)
        : nvml_(nvml), options_(options), applicant_(applicant) {}

    Placement run() {
        if (attempt() && !repeat_until_interrupted([this] { return attempt_from_queue(); })) {
            throw Refusal("the wait for a device was interrupted");
        }
        return std::move(result_);
    }

private:
    std::optional<nanoseconds> attempt_from_queue() {
        const auto pause = attempt();
        if (pause && !announcement_.empty() && !std::exchange(announced_, true)) {
            applicant_.warn(announcement_);
        }
        return pause;
    }

    /// Reserves, or queues and gives the pause before the next attempt.
    std::optional<nanoseconds> attempt() {
        if (const nanoseconds early = not_before_ - shm::now(); early > 0ns) {
            return early;
        }
        if (result_.reservation && result_.reservation->withdraw_if_disturbed()) {
            result_.reservation.reset();
            saw_ledger_lost_ = true;
            applicant_.warn(
                fmt::format("{}/{} was deleted, replaced or overwritten, so this process queues again",
                            options_.dir, shm::ledger_name));
            return 2 * shm::ReservationKeeper::interval;  // The holders come back first.
        }
        Snapshot snapshot(nvml_, options_.dir);
        const policy::Selection allowed = allowed_in(snapshot);
        shm::Claimant& claimant = enter();
        // Each lost race is another process's reservation, so this ends.
        for (;;) {
            snapshot.apply(claimant.look(), options_.priority);
            policy::Need need = lowered(snapshot.claims);
            const policy::Selection within_quota = where_quota_allows(snapshot, allowed);
            policy::Selection chosen = policy::choose(snapshot.devices, snapshot.occupancies, within_quota,
                                                      need, snapshot.claims.queue);
            if (chosen.empty()) {
                return queue(snapshot, within_quota, need, within_quota.size() < allowed.size());
            }
            if (const nanoseconds left =
                    claimant.recovery_left(saw_ledger_lost_ || may_have_lost_holders(snapshot, chosen));
                left > 0ns && waits_for_holders_left_ > 0) {
                --waits_for_holders_left_;
                claimant.withdraw();  // A holder may need this very entry.
                result_.reservation.reset();
                not_before_ = shm::now() + left;
                return left;
            }
            const std::vector<policy::Claim> lenders = lenders_of(snapshot, chosen);
            for (const policy::Claim& lender : lenders) {
                need.borrowing_depth = std::max(need.borrowing_depth, lender.need.borrowing_depth + 1);
            }
            if (claimant.reserve(need, keys_of(snapshot, chosen))) {
                return conclude(std::move(snapshot), std::move(chosen), need, lenders);
            }
        }
    }

    std::optional<nanoseconds> conclude(Snapshot snapshot, policy::Selection chosen, const policy::Need& need,
                                        std::vector<policy::Claim> lenders) {
        // A lender that wakes says so and then looks for borrowers, so one of the two sees the other.
        find_lenders(lenders, options_.dir, {});
        if (std::ranges::any_of(lenders, [](const policy::Claim& lender) { return !lender.lends_above; })) {
            result_.reservation->withdraw();
            result_.reservation.reset();
            return 1ms;
        }
        result_.devices = std::move(snapshot.devices);
        result_.chosen = std::move(chosen);
        warn_of_ceilings(need);
        return std::nullopt;
    }

    /// What is requested is kept from others, so an account's requests on a device must fit its quota.
    [[nodiscard]] bool is_over_quota(const Device& device, std::span<const policy::Claim> holders) const {
        const std::uint64_t request = policy::request_on(device, asked());
        return options_.memory_quota != MemorySize{} && request != 0 &&
               request + policy::requested_by(account_.id, device, holders) >
                   options_.memory_quota.of(total_memory(device));
    }

    [[nodiscard]] policy::Selection where_quota_allows(const Snapshot& snapshot,
                                                       policy::Selection allowed) const {
        std::erase_if(allowed, [&](std::size_t i) {
            return is_over_quota(snapshot.devices[i], snapshot.claims.holders);
        });
        return allowed;
    }

    [[nodiscard]] policy::Need asked() const {
        return {options_.gpus, options_.exclusive, options_.priority, options_.memory_request,
                options_.ceilings.memory};
    }

    /// Over the ceiling on exclusive devices it gets shared ones, since a program may not work with fewer.
    [[nodiscard]] policy::Need lowered(const policy::Claims& claims) const {
        policy::Need need = asked();
        if (const auto most = options_.ceilings.exclusive_devices) {
            need.exclusive = need.exclusive &&
                             policy::exclusive_devices_of(::geteuid(), claims.holders) + need.count <= *most;
        }
        return need;
    }

    [[nodiscard]] policy::Selection allowed_in(const Snapshot& snapshot) const {
        policy::Selection allowed = policy::visible_devices(snapshot.devices, visibility_);
        const std::string within =
            visibility_.list ? fmt::format(" within CUDA_VISIBLE_DEVICES=\"{}\"", *visibility_.list) : "";
        const std::string failures = snapshot.failures.empty() ? "" : "; " + snapshot.failures;
        if (allowed.empty()) {
            const std::string message = "there is no device to choose from" + within + failures;
            if (!failures.empty() && visibility_.list != "") {
                throw std::runtime_error(message);
            }
            throw NoDevice(message);
        }
        if (!policy::can_ever_fit(snapshot.devices, allowed, asked())) {
            std::uint64_t largest = 0;
            for (const std::size_t i : allowed) {
                largest = std::max(largest, total_memory(snapshot.devices[i]));
            }
            throw Refusal(fmt::format(
                "cannot ever get {}: the choice{} is among {}, {}{}", need_text(asked()), within,
                allowed.size(),
                largest != 0 ? "of at most " + size_text(largest) : "whose memory NVML does not tell",
                failures));
        }
        std::erase_if(allowed, [&](std::size_t i) { return is_over_quota(snapshot.devices[i], {}); });
        if (!policy::can_ever_fit(snapshot.devices, allowed, asked())) {
            throw Refusal(
                fmt::format("cannot ever get {}: that is more than the DEFT_MEMORY_QUOTA of {}; request less",
                            need_text(asked()), describe(account_)));
        }
        return allowed;
    }

    shm::Claimant& enter() {
        if (!result_.reservation) {
            result_.reservation = std::make_unique<shm::Claimant>(
                options_.dir,
                policy::Owner{static_cast<std::uint32_t>(::getpid()), shm::own_pid_namespace(), ::geteuid(),
                              options_.name.empty() ? applicant_.program : options_.name,
                              applicant_.with_children, account_.id});
        }
        return *result_.reservation;
    }

    nanoseconds queue(const Snapshot& snapshot, const policy::Selection& allowed, const policy::Need& need,
                      bool quota_is_in_the_way) {
        const auto obstacles = [&] {
            const std::string holders = holders_text(snapshot, allowed);
            return !quota_is_in_the_way
                       ? holders
                       : fmt::format("the requests of {} would exceed its DEFT_MEMORY_QUOTA{}{}{}",
                                     describe(account_), allowed.empty() ? "" : " on some devices",
                                     allowed.empty() ? "" : "; ", holders);
        };
        const nanoseconds left = options_.gpu_wait - (shm::now() - start_);
        const bool waits = options_.gpu_wait != 0ns;
        if (!waits || left <= 0ns) {
            throw Refusal(fmt::format("cannot get {}{}: {}{}", need_text(need),
                                      waits ? " in " + wait_text() : "", obstacles(),
                                      waits ? "" : "; to queue, set DEFT_GPU_WAIT (--gpu-wait)"));
        }
        result_.reservation->wait_for(need, keys_of(snapshot, allowed));
        if (!announced_) {
            announcement_ =
                fmt::format("waiting {}for {}: {}",
                            options_.gpu_wait == nanoseconds::max() ? "" : "up to " + wait_text() + " ",
                            need_text(need), obstacles());
        }
        // A holder's death wakes nobody, so waiters poll. Those far back look less often, so that a long
        // queue costs little.
        const auto ahead = static_cast<std::int64_t>(snapshot.claims.queue.size());
        return std::min<nanoseconds>({100ms * (ahead + 1), shm::queue_silence / 3, left});
    }

    [[nodiscard]] std::string wait_text() const {
        return fmt::format("{:g} s", std::chrono::duration<double>(options_.gpu_wait).count());
    }

    void warn_of_ceilings(const policy::Need& need) const {
        if (options_.exclusive && !need.exclusive) {
            applicant_.warn(
                fmt::format("DEFT_EXCLUSIVE is lowered to sharing: the administrator allows this user {} "
                            "exclusive devices in all",
                            options_.ceilings.exclusive_devices.value_or(0)));
        }
        for (const std::size_t i : result_.chosen) {
            const std::uint64_t total = total_memory(result_.devices[i]);
            if (need.memory_on(total) < need.memory.of(total)) {
                applicant_.warn(
                    fmt::format("DEFT_MEMORY_REQUEST is lowered to {}, the administrator's ceiling",
                                size_text(need.memory_on(total))));
                break;
            }
        }
    }

    const Nvml& nvml_;
    const Options& options_;
    const Applicant& applicant_;
    const Account account_ = options_.memory_quota != MemorySize{} ? quota_account(options_) : Account{};
    const policy::Visibility visibility_ = restriction();
    const nanoseconds start_ = shm::now();
    std::string announcement_;
    bool announced_ = false;
    bool saw_ledger_lost_ = false;
    /// Each holder that comes back prolongs the recovery, and so could anyone who writes to the ledger.
    int waits_for_holders_left_ = 4;
    nanoseconds not_before_{0};
    Placement result_;
};

}  // namespace

Placement place(const Nvml& nvml, const Options& options, const Applicant& applicant) {
    return Placer(nvml, options, applicant).run();
}

std::optional<std::string> needs_placement(const Options& options) {
    std::vector<std::string_view> names;
    if (options.exclusive) {
        names.emplace_back("DEFT_EXCLUSIVE");
    }
    if (options.memory_request != MemorySize{}) {
        names.emplace_back("DEFT_MEMORY_REQUEST");
    }
    // In the file of defaults it is meant for those who do ask for a device.
    if (options.gpu_wait != 0ns && variable("DEFT_GPU_WAIT")) {
        names.emplace_back("DEFT_GPU_WAIT");
    }
    if (options.gpus != 0 || options.mode == Mode::off || names.empty()) {
        return std::nullopt;
    }
    return fmt::format("{} {} no effect without DEFT_GPU=auto (--gpu auto)", fmt::join(names, " and "),
                       names.size() == 1 ? "has" : "have");
}

}  // namespace deft::placement
