#include "placement/explain.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "support/file.hpp"

namespace deft::placement {
namespace {

/// Only from /etc/passwd: getpwuid may load modules and cross the network, inside someone else's process.
std::string user_text(std::uint32_t uid) {
    const std::string users = read_file_or_empty("/etc/passwd");
    const std::size_t end = users.find(fmt::format(":x:{}:", uid));
    if (end == std::string::npos) {
        return fmt::format("user {}", uid);
    }
    const std::size_t start = users.rfind('\n', end) + 1;  // 0 on the first line.
    return users.substr(start, end - start);
}

std::vector<std::string> users_of(const Snapshot& snapshot, std::size_t i) {
    constexpr std::size_t most_named = 2;
    const policy::Occupancy& occupancy = snapshot.occupancies[i];
    std::vector<policy::Owner> owners;
    for (const policy::Claim& holder : snapshot.claims.holders) {
        if (holder.covers(snapshot.devices[i].key())) {
            owners.push_back(holder.owner);
        }
    }
    for (const shm::MemberInfo& member : snapshot.members[i]) {
        if (occupancy.unreserved != 0 && std::none_of(owners.begin(), owners.end(), [&](const auto& owner) {
                return owner.pid == member.pid && owner.pid_namespace == member.pid_namespace;
            })) {
            owners.push_back({member.pid, member.pid_namespace, member.uid, member.name});
        }
    }
    std::vector<std::string> users;
    for (std::size_t n = 0; n < owners.size() && n < most_named; ++n) {
        users.push_back(owner_text(owners[n]));
    }
    if (owners.size() > most_named) {
        users.push_back(fmt::format("{} more", owners.size() - most_named));
    }
    if (occupancy.foreign != 0) {
        users.push_back(
            fmt::format("{} process{} without Deft", occupancy.foreign, occupancy.foreign == 1 ? "" : "es"));
    }
    if (occupancy.unseen) {
        users.emplace_back("a process that cannot be seen from here");
    }
    return users;
}

std::string device_text(const Snapshot& snapshot, std::size_t i) {
    const Device& device = snapshot.devices[i];
    const std::vector<std::string> users = users_of(snapshot, i);
    if (snapshot.occupancies[i].exclusive) {
        return fmt::format("{} is held exclusively by {}", device.label(), fmt::join(users, " and "));
    }
    const auto room = policy::room_on(device, snapshot.occupancies[i]);
    return fmt::format("{} is {}{}{}{}", device.label(),
                       device.single_process ? "in exclusive-process mode and " : "",
                       users.empty() ? "unused" : "used by ", fmt::join(users, " and "),
                       room ? ", with " + size_text(*room) + " free" : "");
}

}  // namespace

std::string size_text(std::uint64_t bytes) {
    const double mebibytes = static_cast<double>(bytes) / mebibyte;
    return mebibytes < 1024 ? fmt::format("{:.0f} MiB", mebibytes)
                            : fmt::format("{:.1f} GiB", mebibytes / 1024);
}

std::string need_text(const policy::Need& need) {
    std::string text = fmt::format("{} {}device{}", need.count, need.exclusive ? "exclusive " : "",
                                   need.count == 1 ? "" : "s");
    if (need.memory.bytes != 0) {
        text += fmt::format(" with {} free", size_text(need.memory_on(0)));
    } else if (need.memory.fraction != 0) {
        text += fmt::format(" with {:g}% free", need.memory.fraction * 100);
    }
    return text;
}

std::string owner_text(const policy::Owner& owner) {
    return fmt::format("{} (PID {}, {})", owner.name, owner.pid, user_text(owner.uid));
}

std::string holders_text(const Snapshot& snapshot, const policy::Selection& allowed) {
    constexpr std::size_t long_enough = 1300;
    std::string text;
    for (std::size_t n = 0; n < allowed.size(); ++n) {
        text += n == 0 ? "" : "; ";
        if (text.size() > long_enough) {
            text += fmt::format("`deft gpus` shows {} more", allowed.size() - n);
            break;
        }
        text += device_text(snapshot, allowed[n]);
    }
    if (const auto& queue = snapshot.claims.queue; !queue.empty()) {
        text +=
            fmt::format("; {} ahead in the queue, first {}", queue.size(), owner_text(queue.front().owner));
    }
    return text;
}

}  // namespace deft::placement
