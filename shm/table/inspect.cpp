#include "shm/table/inspect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "policy/ranking.hpp"
#include "shm/file/clock.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/table_file.hpp"

namespace deft::shm {
namespace {

using std::chrono::nanoseconds;
constexpr auto relaxed = std::memory_order_relaxed;  // See layout.hpp.

MemberState state_of(const Slot& slot, Status status, nanoseconds now) {
    if (!policy::heard_within(age(slot.heartbeat.load(relaxed), now), policy::stopped_after)) {
        return MemberState::stopped;
    }
    if (status.parked()) {
        return MemberState::parked;
    }
    if (!status.active()) {
        return MemberState::idle;
    }
    return Gate{slot.gate.load()}.held() ? MemberState::held : MemberState::active;
}

MemberInfo describe(const Slot& slot, std::uint32_t index, Status status) {
    const nanoseconds time = now();
    MemberInfo info;
    info.slot = index;
    info.generation = status.generation();
    info.pid = slot.pid.load(relaxed);
    info.pid_namespace = slot.pid_namespace.load(relaxed);
    info.uid = slot.uid.load(relaxed);
    info.name = slot.name.load();
    info.priority = status.priority();
    info.state = state_of(slot, status, time);
    info.sync_mode = slot.sync_mode.load(relaxed) != 0;
    info.outranked = Gate{slot.gate.load()}.outranked();
    info.min_share = slot.min_share_ppm.load(relaxed) / parts_per_million;
    info.launches = slot.launches.load(relaxed);
    info.graph_launches = slot.graph_launches.load(relaxed);
    info.gated_graph_launches = slot.gated_graph_launches.load(relaxed);
    info.graph_limit = static_cast<GraphLimit>(slot.graph_limit.load(relaxed));
    info.copies = slot.copies.load(relaxed);
    info.points = slot.points.load(relaxed);
    info.bursts = slot.bursts.load(relaxed);
    info.anticipated = slot.anticipated.load(relaxed);
    info.tuning = slot.tuning.load();
    info.demand = slot.demand.load();
    info.forecast = slot.forecast.load();
    info.obstacle = slot.obstacle.load();
    info.usage = slot.usage.load();
    info.burst_lengths = slot.burst_lengths.load();
    info.held = time_held(slot, time);
    if (status.active()) {
        info.active_for = std::max(age(slot.active_since.load(relaxed), time), nanoseconds(0));
    } else if (const auto last = std::max(slot.seen_active.load(relaxed), slot.active_since.load(relaxed))) {
        info.idle_for = std::max(age(last, time), nanoseconds(0));
    }
    return info;
}

bool still_there(const OpenTable& file, const MemberInfo& member, Status status) {
    return status.member() && status.generation() == member.generation && file.slot_has_owner(member.slot);
}

}  // namespace

std::vector<TableFile> find_tables(const std::filesystem::path& dir) {
    std::error_code error;
    const std::filesystem::directory_iterator entries(dir, error);
    if (error && error != std::errc::no_such_file_or_directory) {
        throw std::runtime_error(
            fmt::format("cannot list {}: {}; name the tables' folder with --dir or DEFT_DIR", dir.string(),
                        error.message()));
    }
    std::vector<TableFile> tables;
    for (const auto& entry : entries) {
        if (entry.path().extension() == table_suffix) {
            tables.push_back({entry.path().stem().string(), entry.path()});
        }
    }
    std::sort(tables.begin(), tables.end(),
              [](const TableFile& a, const TableFile& b) { return a.gpu_uuid < b.gpu_uuid; });
    return tables;
}

std::vector<MemberInfo> read_members(const std::filesystem::path& table) {
    const OpenTable file(table.string(), Access::read);
    const auto mapping = file.map();
    std::vector<MemberInfo> members;
    for (std::uint32_t index = 0; index < mapping->slots_used(); ++index) {
        const Slot& slot = mapping->slots[index];
        const Status status{slot.status.load()};
        if (!status.member() || !file.slot_has_owner(index)) {
            continue;
        }
        MemberInfo info = describe(slot, index, status);
        // A new owner may have rewritten the slot meanwhile. The fence keeps the reads above before this one.
        std::atomic_thread_fence(std::memory_order_acquire);
        if (Status{slot.status.load()}.generation() == status.generation()) {
            members.push_back(std::move(info));
        }
    }
    return members;
}

bool set_priority(const std::filesystem::path& table, const MemberInfo& member, int priority) {
    const OpenTable file(table.string(), Access::write);
    const auto mapping = file.map();
    Slot& slot = mapping->slots.at(member.slot);
    Status status{slot.status.load()};
    do {
        if (!still_there(file, member, status)) {
            return false;
        }
    } while (!slot.status.compare_exchange_weak(status.word, status.with_priority(priority).word));
    settle_all_gates(*mapping);
    return true;
}

bool set_tuning(const std::filesystem::path& table, const MemberInfo& member, const Tuning& tuning) {
    const OpenTable file(table.string(), Access::write);
    const auto mapping = file.map();
    Slot& slot = mapping->slots.at(member.slot);
    if (!still_there(file, member, {slot.status.load()})) {
        return false;
    }
    slot.tuning.store(tuning);
    return true;
}

}  // namespace deft::shm
