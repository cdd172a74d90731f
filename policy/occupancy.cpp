#include "policy/occupancy.hpp"

#include <algorithm>

namespace deft::policy {
namespace {

std::size_t resident(std::span<const Member> members) {
    return members.size() - static_cast<std::size_t>(std::ranges::count(members, true, &Member::parked));
}

/// Counts one device's users, each of them once.
class Tally {
public:
    Tally(const Device& device, std::span<const Member> members, std::uint64_t pid_namespace)
        : device_(device), members_(members), pid_namespace_(pid_namespace) {
        if (device.processes) {
            strangers_ = *device.processes;
        }
        unmatched_.assign(members.begin(), members.end());
    }

    Occupancy count(std::span<const Claim> holders) {
        const DeviceKey key = device_.key();
        for (const Claim& holder : holders) {
            if (holder.covers(key) && holder.lent) {
                result_.lent = true;
            } else if (holder.covers(key)) {
                add(holder);
            }
        }
        // Members that hold nothing themselves are taken for the children of commands that seem absent.
        const auto others = static_cast<std::uint32_t>(std::ranges::count(unmatched_, false, &Member::lent));
        result_.unreserved = excess(others, absent_commands_);
        (others != 0 ? untraced_requests_ : result_.promised) += absent_requests_;
        for (const Member& member : unmatched_) {
            result_.urgent += is_urgent(member.priority) && !member.lent ? 1U : 0U;
            take_listed(member.pid, member.pid_namespace);
        }
        count_strangers();
        return result_;
    }

private:
    void add(const Claim& holder) {
        const Owner& owner = holder.owner;
        const auto member = std::find_if(unmatched_.begin(), unmatched_.end(), [&](const Member& other) {
            return other.pid == owner.pid && other.pid_namespace == owner.pid_namespace;
        });
        const bool started = member != unmatched_.end();
        const bool uses_memory = started && !member->parked;
        ++result_.holders;
        result_.exclusive = result_.exclusive || holder.need.exclusive;
        // The table has the priority after any `deft set`.
        result_.urgent += is_urgent(started ? member->priority : holder.need.priority) ? 1U : 0U;

        const std::uint64_t request =
            std::min(request_on(device_, holder.need), device_.capacity().value_or(DeviceMemory{}).total);
        const auto listed = take_listed(owner.pid, owner.pid_namespace);
        if (started) {
            unmatched_.erase(member);
        }
        if (listed && listed->memory) {
            traced_memory_ += *listed->memory;
            result_.promised += excess(request, *listed->memory);
        } else if (uses_memory) {
            untraced_requests_ += request;
        } else if (!started && owner.with_children) {
            ++absent_commands_;
            absent_requests_ += request;
        } else {
            result_.promised += request;
        }
    }

    std::optional<DeviceProcess> take_listed(std::uint32_t pid, std::uint64_t pid_namespace) {
        const auto found = std::find_if(strangers_.begin(), strangers_.end(),
                                        [pid](const DeviceProcess& process) { return process.pid == pid; });
        if (pid_namespace != pid_namespace_ || found == strangers_.end()) {
            return std::nullopt;
        }
        const DeviceProcess process = *found;
        strangers_.erase(found);
        ++recognised_;
        return process;
    }

    void count_strangers() {
        // A member in a container is listed under another PID, if at all.
        const std::size_t disguised = excess(resident(members_), recognised_);
        result_.foreign = static_cast<std::uint32_t>(excess(strangers_.size(), disguised));
        for (const DeviceProcess& process : strangers_) {
            traced_memory_ += disguised == 0 ? process.memory.value_or(0) : 0;
        }
        // What no process is known to have counts towards the requests of holders whose use is not known.
        const std::uint64_t allocated = device_.memory ? device_.memory->allocated.value_or(0) : 0;
        result_.promised += excess(untraced_requests_, excess(allocated, traced_memory_));
    }

    const Device& device_;
    std::span<const Member> members_;
    std::uint64_t pid_namespace_;
    std::vector<Member> unmatched_;
    std::vector<DeviceProcess> strangers_;
    std::size_t recognised_ = 0;
    std::uint32_t absent_commands_ = 0;
    std::uint64_t absent_requests_ = 0;
    std::uint64_t untraced_requests_ = 0;
    std::uint64_t traced_memory_ = 0;
    Occupancy result_;
};

/// NVML leaves out the processes of other containers, but not their memory.
bool has_unseen_user(const Device& device, std::span<const Device> devices,
                     std::span<const std::vector<Member>> members) {
    if (!device.memory || !device.memory->allocated) {
        return false;
    }
    // More than an idle device shows, and less than a context takes.
    std::uint64_t explained = 64 * mebibyte + device.memory->total / 1024;
    constexpr std::uint64_t overhead_of_process = 32 * mebibyte;
    for (std::size_t i = 0; i < devices.size(); ++i) {
        if (!devices[i].shares_memory_with(device)) {
            continue;
        }
        const auto listed = devices[i].processes.value_or(std::vector<DeviceProcess>{});
        if (listed.size() < resident(members[i])) {
            return false;  // It may be theirs.
        }
        for (const DeviceProcess& process : listed) {
            explained += process.memory.value_or(device.memory->total) + overhead_of_process;
        }
    }
    return *device.memory->allocated > explained;
}

}  // namespace

std::vector<Occupancy> occupancies(std::span<const Device> devices,
                                   std::span<const std::vector<Member>> members,
                                   std::span<const Claim> holders, std::uint64_t pid_namespace) {
    std::vector<Occupancy> own;
    for (std::size_t i = 0; i < devices.size(); ++i) {
        own.push_back(Tally(devices[i], members[i], pid_namespace).count(holders));
        own.back().unseen = has_unseen_user(devices[i], devices, members);
    }
    std::vector<Occupancy> result = own;
    for (std::size_t i = 0; i < devices.size(); ++i) {
        for (std::size_t other = 0; other < devices.size(); ++other) {
            result[i].promised +=
                other != i && devices[i].shares_memory_with(devices[other]) ? own[other].promised : 0;
        }
    }
    return result;
}

std::uint64_t request_on(const Device& device, const Need& need) {
    const DeviceMemory memory = device.capacity().value_or(DeviceMemory{});
    std::uint64_t usable = memory.free;
    if (device.processes) {
        for (const DeviceProcess& process : *device.processes) {
            usable += process.memory.value_or(0);
        }
    }
    // More than the driver's part is missing only if NVML hides processes. A host's own use has no such
    // bound.
    const std::uint64_t least = device.memory ? nearly_all_of(memory.total) : 0;
    return need.memory_on(std::clamp(usable, least, memory.total));
}

std::optional<std::uint64_t> room_on(const Device& device, const Occupancy& occupancy) {
    const auto& memory = device.capacity();
    return memory ? std::optional(excess(memory->free, occupancy.promised)) : std::nullopt;
}

}  // namespace deft::policy
