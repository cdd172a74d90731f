#include "shm/table/inspect.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "shm/file/clock.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/membership.hpp"
#include "shm/table/table_file.hpp"
#include "support/relaxed.hpp"

namespace deft::shm {
namespace {

using std::chrono::nanoseconds;

MemberState state_of(const Control& control, Status status, nanoseconds now) {
    if (!policy::heard_within(age(control.heartbeat.load(relaxed), now), policy::stopped_after)) {
        return MemberState::stopped;
    }
    if (status.is(Status::parked)) {
        return MemberState::parked;
    }
    if (status.is(Status::paused)) {
        return MemberState::paused;
    }
    if (status.is(Status::swapped)) {
        return MemberState::swapped;
    }
    if (!status.is(Status::in_burst)) {
        return MemberState::idle;
    }
    const Gate gate{control.gate.load()};
    if (gate.wait() == policy::Wait::for_limit) {
        return MemberState::limited;
    }
    return gate.held() ? MemberState::held : MemberState::active;
}

MemberInfo describe(const Slot& slot, Status status) {
    const auto& [index, control, statistics] = slot;
    const nanoseconds time = now();
    MemberInfo info;
    info.slot = index;
    info.generation = status.generation();
    info.pid = statistics.pid.load(relaxed);
    info.pid_namespace = statistics.pid_namespace.load(relaxed);
    info.uid = statistics.uid.load(relaxed);
    info.name = statistics.name.load();
    info.version = statistics.version.load();
    info.job = control.job.load(relaxed);
    info.account = control.account.load(relaxed);
    info.account_kind =
        std::min(static_cast<AccountKind>(statistics.account_kind.load(relaxed)), AccountKind::name_space);
    info.account_name = statistics.account_name.load();
    info.limited_account = control.limited_account.load(relaxed);
    info.terms = statistics.terms.load();
    info.recent_use = std::min(statistics.recent_use_ppm.load(relaxed) / parts_per_million, 1.0);
    info.priority = status.priority();
    info.state = state_of(control, status, time);
    info.restoring_bytes =
        status.is(Status::restoring) ? std::uint64_t{control.parked_mib.load(relaxed)} << 20U : 0;
    info.sync_mode = statistics.sync_mode.load(relaxed) != 0;
    info.observes = status.is(Status::observes);
    info.outranked = Gate{control.gate.load()}.outranked();
    info.min_share = min_share_of(control);
    info.launches = statistics.launches.load(relaxed);
    info.graph_launches = statistics.graph_launches.load(relaxed);
    info.products_cut = statistics.products_cut.load(relaxed);
    info.products_whole = statistics.products_whole.load(relaxed);
    info.gated_graph_launches = statistics.gated_graph_launches.load(relaxed);
    info.graph_limit = static_cast<GraphLimit>(statistics.graph_limit.load(relaxed));
    info.copies = statistics.copies.load(relaxed);
    info.points = statistics.points.load(relaxed);
    info.bursts = statistics.bursts.load(relaxed);
    info.requests = statistics.requests.load(relaxed);
    info.anticipated = statistics.anticipated.load(relaxed);
    info.tuning = statistics.tuning.load();
    info.traffic = statistics.traffic.load();
    info.forecast = statistics.forecast.load();
    info.obstacle = statistics.obstacle.load();
    info.usage = statistics.usage.load();
    info.burst_lengths = statistics.burst_lengths.load();
    info.request_lengths = statistics.request_lengths.load();
    info.swap = status.is(Status::swaps) ? std::optional(swap_info(statistics)) : std::nullopt;
    info.held = waits_of(control, time).held();
    info.wasted = stored_time(statistics.wasted_ns.load(relaxed));
    info.gpu_time = stored_time(statistics.gpu_time_ns.load(relaxed));
    if (status.is(Status::in_burst)) {
        info.active_for = std::max(age(control.burst_since.load(relaxed), time), nanoseconds(0));
        if (const std::uint64_t since = statistics.quiet_since.load(relaxed)) {
            info.quiet_for = std::clamp(age(since, time), nanoseconds(0), info.active_for);
        }
    } else if (const auto last =
                   std::max(control.worked_at.load(relaxed), control.burst_since.load(relaxed))) {
        info.idle_for = std::max(age(last, time), nanoseconds(0));
    }
    return info;
}

bool still_there(const OpenTable& file, const MemberInfo& member, Status status) {
    return status.is(Status::member) && status.generation() == member.generation &&
           file.slot_has_owner(member.slot);
}

/// Of every version.
std::vector<TableFile> all_tables(const std::filesystem::path& dir) {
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
            tables.push_back({entry.path().stem().stem().string(), entry.path()});
        }
    }
    std::sort(tables.begin(), tables.end(),
              [](const TableFile& a, const TableFile& b) { return a.gpu_uuid < b.gpu_uuid; });
    return tables;
}

bool is_current(const TableFile& table) {
    return table.path.filename() == table_file_name(table.gpu_uuid);
}

}  // namespace

std::vector<TableFile> find_tables(const std::filesystem::path& dir) {
    std::vector<TableFile> tables = all_tables(dir);
    std::erase_if(tables, [](const TableFile& table) { return !is_current(table); });
    return tables;
}

std::vector<TableFile> find_other_releases(const std::filesystem::path& dir) {
    std::vector<TableFile> tables = all_tables(dir);
    // In every version, a member holds a lock somewhere in the file.
    std::erase_if(tables, [](const TableFile& table) { return is_current(table) || !has_locks(table.path); });
    return tables;
}

std::string other_release_text(const TableFile& table) {
    return fmt::format(
        "processes of another release of Deft use {} too, through {}. The two releases keep each other's "
        "reservations, but are not scheduled together; restart the older processes under the newer one",
        table.gpu_uuid, table.path.native());
}

std::vector<MemberInfo> read_members(const std::filesystem::path& table) {
    const OpenTable file(table.string(), Access::read);
    const auto mapping = file.map();
    std::vector<MemberInfo> members;
    for (std::uint32_t index = 0; index < mapping->slots_used(); ++index) {
        const Slot slot = mapping->slot(index);
        const Status status{slot.control.status.load()};
        if (!status.is(Status::member) || !file.slot_has_owner(index)) {
            continue;
        }
        MemberInfo info = describe(slot, status);
        // A new owner may have rewritten the slot meanwhile. The fence keeps the reads above before this one.
        std::atomic_thread_fence(std::memory_order_acquire);
        if (Status{slot.control.status.load()}.generation() == status.generation()) {
            members.push_back(std::move(info));
        }
    }
    return members;
}

std::optional<RecentRequests> read_requests(const std::filesystem::path& table, const MemberInfo& member,
                                            std::uint64_t since) {
    const OpenTable file(table.string(), Access::read);
    const auto mapping = file.map();
    const RequestLog* log = mapping->request_log(member.slot);
    if (log == nullptr) {
        return std::nullopt;
    }
    RecentRequests recent = log->read(since);
    // Afterwards, since a new owner may have taken the slot meanwhile.
    const bool is_own = still_there(file, member, {mapping->controls[member.slot].status.load()});
    return is_own ? std::optional(std::move(recent)) : std::nullopt;
}

bool change_member(const std::filesystem::path& table, const MemberInfo& member,
                   const std::function<void(const MemberInfo&)>& change) {
    const OpenTable file(table.string(), Access::write);
    // Not for long, since the other command may have been stopped.
    for (const nanoseconds limit = now() + std::chrono::seconds(1);
         !file.try_lock_for_changes() && now() < limit;) {
        std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    const auto mapping = file.map();
    const Status status{mapping->controls.at(member.slot).status.load()};
    if (!still_there(file, member, status)) {
        return false;
    }
    change(describe(mapping->slot(member.slot), status));
    return true;
}

bool set_priority(const std::filesystem::path& table, const MemberInfo& member, int priority) {
    const OpenTable file(table.string(), Access::write);
    const auto mapping = file.map();
    Control& slot = mapping->controls.at(member.slot);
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
    Control& slot = mapping->controls.at(member.slot);
    if (!still_there(file, member, {slot.status.load()})) {
        return false;
    }
    mapping->statistics[member.slot].tuning.store(tuning);
    wake_watchdog(slot);
    return true;
}

bool set_terms(const std::filesystem::path& table, const MemberInfo& member, const Terms& terms) {
    const OpenTable file(table.string(), Access::write);
    const auto mapping = file.map();
    Control& slot = mapping->controls.at(member.slot);
    if (!still_there(file, member, {slot.status.load()})) {
        return false;
    }
    mapping->statistics[member.slot].terms.store(terms.sealed());
    wake_watchdog(slot);
    return true;
}

}  // namespace deft::shm
