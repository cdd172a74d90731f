#include "cli/common/monitor/monitor.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "shm/reservations/ledger.hpp"
#include "support/file.hpp"

namespace deft::cli {
namespace {

using std::chrono::nanoseconds;

DeviceUse& use_for(const shm::TableFile& table, std::vector<DeviceUse>& devices) {
    const auto found = std::ranges::find(devices, key_of(table.gpu_uuid),
                                         [](const DeviceUse& use) { return key_of(use.uuid); });
    if (found != devices.end()) {
        return *found;
    }
    devices.emplace_back().uuid = table.gpu_uuid;
    return devices.back();
}

/// Starts a session if there is none: at boot, an exporter may start before the driver.
Inventory inventory_from(std::optional<Nvml>& session) {
    try {
        return (session ? *session : session.emplace()).inventory();
    } catch (const std::runtime_error& error) {
        return {{}, error.what()};
    }
}

ProcessUse member_use(Process process) {
    ProcessUse use;
    use.pid = process.identity.pid;
    use.user = process.user_text();
    use.name = process.member.name;
    use.under_deft = std::move(process);
    return use;
}

/// One that NVML ought to list, and does not under this PID.
bool is_unmatched(const ProcessUse& process, const std::set<std::uint32_t>& listed) {
    return process.member()->state != shm::MemberState::parked &&
           !(process.pid && listed.contains(*process.pid));
}

}  // namespace

template <typename Reporter>
std::string Monitor::user_of(const Reporter& process) {
    const auto [known, is_new] = known_users_.try_emplace({process.pid_namespace, process.pid, process.uid});
    if (is_new) {
        known->second = user_text((view_ ? *view_ : view_.emplace()).identify(process).uid);
    }
    return known->second;
}

void Monitor::search() {
    const auto unless_unreadable = [](const auto& action) {
        try {
            action();
        } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): the next reading reports it.
        }
    };
    unless_unreadable([&] {
        for (const shm::TableFile& table : shm::find_tables(dir_)) {
            if (auto& watch = followed_[key_of(table.gpu_uuid)].watch; !watch) {
                unless_unreadable([&] { watch.emplace(table.path); });
            }
        }
    });
    unless_unreadable([&] {
        const policy::Claims claims = shm::read_claims(dir_);
        for (auto& [key, followed] : followed_) {
            followed.accounts.set_holders(holders_of(key, claims));
        }
    });
}

nanoseconds Monitor::sample(nanoseconds mean_pause) {
    constexpr std::chrono::milliseconds search_interval{100};
    const shm::BusUnblocked unblocked;
    const Clock::time_point now = Clock::now();
    const Clock::time_point searched_before = searched_at_;
    view_.reset();
    if (now - searched_at_ >= search_interval) {
        searched_at_ = now;
        search();
    }
    for (auto& [key, followed] : followed_) {
        // A table that is new may have been in use since the search before.
        const nanoseconds elapsed = now - followed.watched_at.value_or(searched_before);
        followed.watched_at = followed.watch ? std::optional(now) : std::nullopt;
        followed.accounts.add_sample(
            followed.watch ? followed.watch->sample() : std::vector<shm::SlotSample>{}, elapsed,
            [this](const shm::SlotSample& slot) { return user_of(slot); });
    }
    // At random, since a fixed pause could keep step with periodic requests.
    return nanoseconds(
        std::uniform_int_distribution(mean_pause.count() / 2, mean_pause.count() * 3 / 2)(random_));
}

std::string Monitor::user_text(std::uint32_t uid) {
    return user_names_.of(uid).value_or(std::to_string(uid));
}

std::vector<Device> Monitor::read_devices(std::string& problem) {
    // A session that has gone bad stays bad, so a problem is tried again in a new one. That takes a while,
    // and does not help a GPU that has failed, so it is not done at every reading.
    constexpr std::chrono::seconds restart_interval{3};
    const bool had_session = nvml_.has_value();
    Inventory inventory = inventory_from(nvml_);
    if (const auto now = std::chrono::steady_clock::now();
        had_session && !inventory.failures.empty() && now >= next_restart_) {
        next_restart_ = now + restart_interval;
        nvml_.reset();
        inventory = inventory_from(nvml_);
    }
    problem = std::move(inventory.failures);
    return std::move(inventory.devices);
}

void Monitor::add_outsiders(DeviceUse& use, const std::vector<DeviceProcess>& listed) {
    std::set<std::uint32_t> pids;
    for (const DeviceProcess& process : listed) {
        pids.insert(process.pid);
    }
    const std::size_t members = use.processes.size();
    const auto unmatched = static_cast<std::size_t>(std::ranges::count_if(
        use.processes, [&](const ProcessUse& member) { return is_unmatched(member, pids); }));
    for (const DeviceProcess& process : listed) {
        auto row = std::ranges::find(use.processes, std::optional(process.pid), &ProcessUse::pid);
        if (row == use.processes.end()) {
            row = use.processes.emplace(row);
            row->pid = process.pid;
            row->may_be_a_member = unmatched != 0;
            row->name = read_file_or_empty(fmt::format("/proc/{}/comm", process.pid));
            row->name.resize(std::max<std::size_t>(row->name.size(), 1) - 1);  // Its newline.
            if (const auto uid = owner_of(process.pid)) {
                row->user = user_text(*uid);
            }
            if (const auto& shares = use.sensors.shares) {
                row->share = shares->contains(process.pid) ? shares->at(process.pid) : 0;
            }
        }
        if (process.memory) {
            row->memory = row->memory.value_or(0) + *process.memory;
        }
    }
    const std::size_t others = use.processes.size() - members;
    use.outsiders = others - std::min(others, unmatched);
}

std::vector<std::string> Monitor::holders_of(DeviceKey device, const policy::Claims& claims) {
    std::set<std::string> holders;
    for (const policy::Claim& claim : claims.holders) {
        if (claim.covers(device)) {
            holders.insert(user_of(claim.owner));
        }
    }
    return {holders.begin(), holders.end()};
}

void Monitor::add_holders(Usage& usage) {
    const policy::Claims claims = shm::read_claims(dir_);
    usage.queued = claims.queue.size();
    for (DeviceUse& use : usage.devices) {
        use.holders = holders_of(key_of(use.uuid), claims);
        followed_[key_of(use.uuid)].accounts.set_holders(use.holders);
    }
}

Usage Monitor::read() {
    Usage usage;
    usage.dir = dir_;
    for (Device& device : read_devices(usage.nvml_problem)) {
        DeviceUse& use = usage.devices.emplace_back();
        use.uuid = device.uuid;
        use.sensors = sensors_.read(device);
        use.compute = device.utilization ? std::optional(*device.utilization / 100.0) : std::nullopt;
        use.device = std::move(device);
    }
    for (auto& [key, followed] : followed_) {
        followed.watch.reset();  // The file may have been replaced.
    }
    // Beside the counters that it divides. Looking up the processes takes long at the first reading.
    const auto now = std::chrono::steady_clock::now();
    try {
        Survey survey = read_tables(dir_);
        known_users_.clear();
        identify_processes(survey, view_.emplace(), user_names_);
        usage.problems = std::move(survey.problems);
        for (Gpu& gpu : survey.gpus) {
            DeviceUse& use = use_for(gpu.table, usage.devices);
            use.table = gpu.table.path;
            std::ranges::transform(gpu.processes, std::back_inserter(use.processes), member_use);
            followed_[key_of(use.uuid)].watch.emplace(use.table);
        }
        add_holders(usage);
    } catch (const std::runtime_error& error) {
        usage.problems.emplace_back(error.what());
    }
    // A table outlasts its GPU or instance.
    std::erase_if(usage.devices, [&](const DeviceUse& use) {
        return !use.device && use.processes.empty() && usage.nvml_problem.empty();
    });

    // MIG instances get a new UUID whenever they are made.
    std::erase_if(followed_, [&](const auto& followed) {
        return !followed.second.watch && usage.nvml_problem.empty() &&
               std::ranges::none_of(usage.devices,
                                    [&](const DeviceUse& use) { return key_of(use.uuid) == followed.first; });
    });

    searched_at_ = read_at_ ? searched_at_ : now;
    usage.seconds = in_seconds(now - std::exchange(read_at_, now).value_or(now));
    for (DeviceUse& use : usage.devices) {
        if (use.device && use.device->processes) {
            add_outsiders(use, *use.device->processes);
        }
        followed_[key_of(use.uuid)].accounts.settle(use, usage.seconds);
    }
    return usage;
}

}  // namespace deft::cli
