// The table as tools see it: plain values, read and changed from outside the member processes.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shm/table/graph_limit.hpp"
#include "shm/table/notices.hpp"
#include "shm/table/request_log.hpp"
#include "shm/table/statistics.hpp"
#include "shm/table/swap_info.hpp"

namespace deft::shm {

enum class MemberState : std::uint8_t { idle, active, held, stopped, parked, paused, limited, swapped };

/// One live process on one GPU. Any member may have written these values: treat them as untrusted text.
struct MemberInfo {
    std::uint32_t slot = 0;
    std::uint32_t generation = 0;
    std::uint32_t pid = 0;            ///< In the member's own PID namespace.
    std::uint64_t pid_namespace = 0;  ///< Inode of the member's /proc/self/ns/pid; 0 if unknown.
    std::uint32_t uid = 0;            ///< In the member's own user namespace.
    std::string name;                 ///< DEFT_NAME, or the program's name.
    std::string version;              ///< Of its library.
    std::uint64_t job = 0;
    std::uint64_t account = 0;
    AccountKind account_kind = AccountKind::process;
    std::string account_name;
    std::uint64_t limited_account = 0;
    Terms terms;
    double recent_use = 0;  ///< Its part of the GPU's time in the last 2 s.
    int priority = 0;
    MemberState state = MemberState::idle;
    std::uint64_t restoring_bytes = 0;  ///< The room that it has announced for its restore from a checkpoint.
    bool sync_mode = false;             ///< Its points are sync points, not gates.
    bool observes = false;              ///< DEFT_MODE=observe is in effect.
    bool outranked = false;             ///< Someone may hold it, so it places points.
    double min_share = 0;
    std::uint64_t launches = 0;  ///< Kernels launched outside graphs.
    std::uint64_t graph_launches = 0;
    std::uint64_t gated_graph_launches = 0;  ///< Those with gates inside.
    std::uint64_t products_cut = 0;
    std::uint64_t products_whole = 0;
    GraphLimit graph_limit = GraphLimit::none;
    std::uint64_t copies = 0;  ///< Copies and fills.
    std::uint64_t points = 0;
    std::uint64_t bursts = 0;
    std::uint64_t requests = 0;              ///< Those that have ended.
    std::chrono::nanoseconds wasted{0};      ///< It held someone, and left the GPU idle.
    std::chrono::nanoseconds gpu_time{0};    ///< By its meter.
    std::chrono::nanoseconds held{0};        ///< In total.
    std::chrono::nanoseconds active_for{0};  ///< The length of the current burst; 0 when idle.
    std::chrono::nanoseconds idle_for{0};    ///< To within a heartbeat; 0 in a burst.
    std::chrono::nanoseconds quiet_for{0};   ///< It has held others, and shown no progress.
    std::uint64_t anticipated = 0;           ///< Bursts that found the gates below already closed for them.
    Tuning tuning;
    TrafficNotice traffic;
    Forecast forecast;
    std::string obstacle;  ///< The kernel that Forecast::obstacle_us speaks of.
    UsageNotice usage;
    BurstCounts burst_lengths;
    BurstCounts request_lengths;
    std::optional<SwapInfo> swap;  ///< Empty without DEFT_SWAP.
};

struct TableFile {
    std::string gpu_uuid;  ///< "GPU-xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx".
    std::filesystem::path path;
};

// Each function throws std::runtime_error with a message that names the cause and the fix.

/// The tables in `dir`, sorted by UUID; none if the folder does not exist.
std::vector<TableFile> find_tables(const std::filesystem::path& dir);

/// The tables of other releases in `dir` that have members. Those are not scheduled with this release's.
std::vector<TableFile> find_other_releases(const std::filesystem::path& dir);

/// What that means for one of them, and the fix.
std::string other_release_text(const TableFile& table);

/// Needs only read access to the table.
std::vector<MemberInfo> read_members(const std::filesystem::path& table);

/// The member's requests after its first `since`. To follow them, pass each reading's `count` to the next.
/// Empty if the member has left, or if its slot is not among the first `slots_with_log`. Needs only read
/// access.
std::optional<RecentRequests> read_requests(const std::filesystem::path& table, const MemberInfo& member,
                                            std::uint64_t since);

/// Calls `change` with the member as it is now, while other commands wait with their changes to the table.
/// Returns false if the member has left since it was read.
bool change_member(const std::filesystem::path& table, const MemberInfo& member,
                   const std::function<void(const MemberInfo&)>& change);

/// Takes effect at once. Returns false if the member has left since it was read.
bool set_priority(const std::filesystem::path& table, const MemberInfo& member, int priority);

/// Observing begins or ends at once, and the rest within a tenth of a second. Returns false if the member has
/// left since it was read.
bool set_tuning(const std::filesystem::path& table, const MemberInfo& member, const Tuning& tuning);

/// Takes effect at once. Returns false if the member has left since it was read.
bool set_terms(const std::filesystem::path& table, const MemberInfo& member, const Terms& terms);

}  // namespace deft::shm
