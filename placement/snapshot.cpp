#include "placement/snapshot.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <stdexcept>
#include <utility>

#include "shm/file/container.hpp"
#include "shm/table/table_file.hpp"

namespace deft::placement {
namespace {

std::vector<shm::MemberInfo> members_of(const Device& device, const std::string& dir) {
    const std::string path =
        dir + "/" + shm::table_file_name(fmt::format("GPU-{}", uuid_digits(device.uuid)));
    try {
        return ::access(path.c_str(), F_OK) == 0 ? shm::read_members(path) : std::vector<shm::MemberInfo>{};
    } catch (const std::runtime_error&) {
        return {};  // NVML still shows them, as processes without Deft.
    }
}

}  // namespace

Snapshot::Snapshot(const Nvml& nvml, const std::string& dir) {
    Inventory inventory = nvml.inventory();
    devices = std::move(inventory.devices);
    failures = std::move(inventory.failures);
    for (const Device& device : devices) {
        members.push_back(members_of(device, dir));
    }
}

void Snapshot::apply(policy::Claims latest) {
    claims = std::move(latest);
    std::vector<std::vector<policy::Member>> plain(members.size());
    for (std::size_t i = 0; i < members.size(); ++i) {
        for (const shm::MemberInfo& member : members[i]) {
            plain[i].push_back({member.pid, member.pid_namespace, member.priority,
                                member.state == shm::MemberState::parked});
        }
    }
    occupancies = policy::occupancies(devices, plain, claims.holders, shm::own_pid_namespace());
}

}  // namespace deft::placement
