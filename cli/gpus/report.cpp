#include "cli/gpus/report.hpp"

#include <algorithm>

#include "cli/common/process_view.hpp"
#include "cli/common/user_names.hpp"

namespace deft::cli {
namespace {

class Identifier {
public:
    DeviceUser of(const shm::MemberInfo& member) {
        const Identity identity = view_.identify(member);
        return {identity.pid, identity.uid, users_.of(identity.uid), member.name, member.priority, {}, {}};
    }

    DeviceUser of(const policy::Claim& claim) {
        const Identity identity = view_.identify(claim.owner);
        return {identity.pid,
                identity.uid,
                users_.of(identity.uid),
                claim.owner.name,
                claim.need.priority,
                claim,
                {}};
    }

private:
    ProcessView view_;
    UserNames users_;
};

/// The holder that a member is, or else the one command of that user whose child it may be.
DeviceUser* holder_for(const shm::MemberInfo& member, std::vector<DeviceUser>& users) {
    std::vector<DeviceUser*> commands;
    for (DeviceUser& user : users) {
        if (!user.claim || user.claim->owner.pid_namespace != member.pid_namespace) {
            continue;
        }
        const policy::Owner& owner = user.claim->owner;
        if (owner.pid == member.pid) {
            user.priority = member.priority;
            return &user;
        }
        if (owner.with_children && owner.uid == member.uid) {
            commands.push_back(&user);
        }
    }
    return commands.size() == 1 ? commands.front() : nullptr;
}

}  // namespace

GpusReport report_on(const placement::Snapshot& snapshot, std::span<const policy::MemoryUse> uses) {
    GpusReport report;
    Identifier identify;
    for (std::size_t i = 0; i < snapshot.devices.size(); ++i) {
        std::vector<DeviceUser> users;
        for (const policy::Claim& holder : snapshot.claims.holders) {
            if (holder.covers(snapshot.devices[i].key())) {
                users.push_back(identify.of(holder));
            }
        }
        for (const shm::MemberInfo& member : snapshot.members[i]) {
            DeviceUser* const holder = holder_for(member, users);
            if (holder != nullptr) {
                holder->idle_for = std::min(holder->idle_for.value_or(member.idle_for), member.idle_for);
            }
            if (holder == nullptr || (holder->claim && holder->claim->owner.pid != member.pid)) {
                users.emplace_back(identify.of(member)).idle_for = member.idle_for;
            }
        }
        report.devices.push_back({snapshot.devices[i], snapshot.occupancies[i], std::move(users),
                                  policy::accounts_on(snapshot.devices[i].key(), uses)});
    }
    for (const policy::Claim& waiter : snapshot.claims.queue) {
        report.queue.push_back(identify.of(waiter));
    }
    return report;
}

std::string_view state_name(const DeviceReport& report) {
    if (!report.device.usable) {
        return "unusable";
    }
    if (report.occupancy.load() != 0) {
        return report.occupancy.exclusive || report.device.single_process ? "exclusive" : "shared";
    }
    return report.device.memory || report.device.processes ? "free" : "unknown";
}

std::optional<std::uint64_t> reserved_bytes(const DeviceUser& user, const Device& device) {
    const std::uint64_t bytes =
        user.claim ? user.claim->need.memory_on(device.capacity().value_or(DeviceMemory{}).total) : 0;
    return bytes != 0 ? std::optional(bytes) : std::nullopt;
}

}  // namespace deft::cli
