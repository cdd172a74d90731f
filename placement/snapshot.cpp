#include "placement/snapshot.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <stdexcept>
#include <utility>

#include "policy/guarantees.hpp"
#include "shm/file/container.hpp"
#include "shm/reservations/memory_ledger.hpp"
#include "shm/table/table_file.hpp"

namespace deft::placement {
namespace {

/// Without them nothing is lent.
std::vector<policy::MemoryUse> uses_in(const std::string& dir) {
    try {
        return shm::read_memory_uses(dir);
    } catch (const std::runtime_error&) {
        return {};
    }
}

}  // namespace

std::vector<shm::MemberInfo> members_of(const std::string& uuid, const std::string& dir) {
    const std::string path = dir + "/" + shm::table_file_name(fmt::format("GPU-{}", uuid_digits(uuid)));
    try {
        return ::access(path.c_str(), F_OK) == 0 ? shm::read_members(path) : std::vector<shm::MemberInfo>{};
    } catch (const std::runtime_error&) {
        return {};  // NVML still shows them, as processes without Deft.
    }
}

std::vector<policy::MemoryUse> find_lenders(std::vector<policy::Claim>& holders, const std::string& dir,
                                            std::span<const shm::MemberInfo> members) {
    if (std::ranges::none_of(holders, [](const policy::Claim& holder) { return holder.need.exclusive; })) {
        return {};
    }
    std::vector<policy::MemoryUse> uses = uses_in(dir);
    std::vector<policy::Member> plain;
    for (const shm::MemberInfo& member : members) {
        plain.push_back({member.pid, member.pid_namespace, member.priority});
    }
    for (policy::Claim& holder : holders) {
        holder.lends_above = policy::lends_above(holder, uses, plain);
    }
    return uses;
}

Snapshot::Snapshot(const Nvml& nvml, std::string folder) : dir(std::move(folder)) {
    Inventory inventory = nvml.inventory();
    devices = std::move(inventory.devices);
    failures = std::move(inventory.failures);
    for (const Device& device : devices) {
        members.push_back(members_of(device.uuid, dir));
    }
}

void Snapshot::apply(policy::Claims latest, int priority) {
    claims = std::move(latest);
    std::vector<shm::MemberInfo> parked;
    for (const std::vector<shm::MemberInfo>& of_device : members) {
        std::ranges::copy_if(of_device, std::back_inserter(parked),
                             [](const auto& member) { return member.state == shm::MemberState::parked; });
    }
    const std::vector<policy::MemoryUse> uses = find_lenders(claims.holders, dir, parked);
    policy::lend_to(priority, claims);
    std::vector<std::vector<policy::Member>> plain(members.size());
    for (std::size_t i = 0; i < members.size(); ++i) {
        for (const shm::MemberInfo& member : members[i]) {
            plain[i].push_back({member.pid, member.pid_namespace, member.priority,
                                member.state == shm::MemberState::parked});
            plain[i].back().lent = policy::is_lent(plain[i].back(), claims.holders, uses);
        }
    }
    occupancies = policy::occupancies(devices, plain, claims.holders, shm::own_pid_namespace());
}

}  // namespace deft::placement
