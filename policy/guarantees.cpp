#include "policy/guarantees.hpp"

#include <algorithm>

namespace deft::policy {

std::vector<AccountUse> accounts_on(DeviceKey device, std::span<const MemoryUse> uses) {
    std::vector<AccountUse> accounts;
    for (const MemoryUse& use : uses) {
        if (use.device != device || use.quota == 0) {
            continue;
        }
        const auto known = std::ranges::find(accounts, use.account, &AccountUse::id);
        AccountUse& account = known != accounts.end()
                                  ? *known
                                  : accounts.emplace_back(AccountUse{use.account, use.account_name});
        account.quota = std::max(account.quota, use.quota);
        account.charged += use.charged;
        account.wanted += std::max(use.charged, use.wanted);
        ++account.processes;
    }
    return accounts;
}

std::uint64_t requested_by(std::uint64_t account, const Device& device, std::span<const Claim> holders) {
    std::uint64_t bytes = 0;
    for (const Claim& holder : holders) {
        if (holder.counts_memory && holder.owner.account == account && holder.covers(device.key())) {
            bytes += request_on(device, holder.need);
        }
    }
    return bytes;
}

std::uint64_t Promises::room_in(std::uint64_t free) const {
    return std::max(excess(free, kept), std::min(free, excess(own_request, own_use)));
}

bool keeps_memory(const Claim& holder, DeviceKey device, std::uint32_t own) {
    return holder.counts_memory && holder.serial != own && !holder.need.exclusive &&
           holder.need.memory != MemorySize{} && holder.covers(device);
}

Promises promises_on(DeviceKey device, std::uint64_t total, std::uint32_t own, std::span<const Claim> holders,
                     std::span<const MemoryUse> uses) {
    Promises promises;
    for (const Claim& holder : holders) {
        const std::uint64_t request = std::min(holder.need.memory_on(total), total);
        std::uint64_t resident = 0;
        std::uint64_t overhead = 0;
        std::uint64_t with_contexts = 0;
        bool in_transit = false;
        for (const MemoryUse& use : uses) {
            if (use.device == device && use.reservation == holder.serial) {
                resident += use.resident;
                overhead += use.overhead;
                in_transit = in_transit || use.presence == Presence::in_transit;
                with_contexts += use.charged + room_for_a_context;
            }
        }
        if (keeps_memory(holder, device, own)) {
            promises.any = true;
            promises.in_transit = promises.in_transit || in_transit;
            promises.kept += excess(request, resident) + overhead;
        } else if (holder.serial == own && holder.covers(device)) {
            promises.own_request = request;
            promises.own_use = with_contexts;
        }
    }
    for (const MemoryUse& use : uses) {
        promises.moving += use.device == device ? use.moving : 0;
    }
    return promises;
}

Fit fit_of(std::uint64_t bytes, std::uint64_t free, std::uint64_t kept, std::uint64_t moving) {
    if (free >= kept + moving && bytes <= free - kept - moving) {
        return Fit::yes;
    }
    return free + moving >= kept && bytes <= free + moving - kept ? Fit::unsure : Fit::no;
}

std::optional<int> lends_above(const Claim& holder, std::span<const MemoryUse> uses,
                               std::span<const Member> members) {
    std::optional<int> highest;
    for (const MemoryUse& use : uses) {
        if (use.reservation != holder.serial || !holder.need.exclusive || !holder.counts_memory) {
            continue;
        }
        if (use.presence != Presence::parked) {
            return std::nullopt;
        }
        // The table has the priority after any `deft set`.
        const auto member = std::ranges::find_if(members, [&use](const Member& each) {
            return each.pid == use.pid && each.pid_namespace == use.pid_namespace;
        });
        highest =
            std::max(highest.value_or(0), member != members.end() ? member->priority : holder.need.priority);
    }
    return highest;
}

void lend_to(int priority, Claims& claims) {
    for (Claim& holder : claims.holders) {
        holder.lent = priority > holder.lends_above.value_or(priority);
        for (Claim& waiter : claims.queue) {
            if (holder.lent && waiter.need.priority <= holder.lends_above) {
                std::erase_if(waiter.devices, [&holder](DeviceKey key) { return holder.covers(key); });
            }
        }
    }
}

bool is_lent(const Member& member, std::span<const Claim> holders, std::span<const MemoryUse> uses) {
    return std::ranges::any_of(uses, [&](const MemoryUse& use) {
        return use.pid == member.pid && use.pid_namespace == member.pid_namespace &&
               std::ranges::any_of(holders, [&use](const Claim& holder) {
                   return holder.lent && holder.serial == use.reservation;
               });
    });
}

std::optional<std::uint32_t> borrower_from(const Claim& lender, std::span<const Claim> holders,
                                           std::span<const MemoryUse> uses) {
    for (const Claim& other : holders) {
        if (other.need.borrowing_depth > lender.need.borrowing_depth &&
            std::ranges::any_of(lender.devices, [&other](DeviceKey key) { return other.covers(key); })) {
            return other.owner.pid;
        }
    }
    for (const MemoryUse& use : uses) {
        if (use.borrows && lender.covers(use.device)) {
            return use.pid;
        }
    }
    return std::nullopt;
}

}  // namespace deft::policy
