// What a member tells the tools and the planners of the others. Part of the table's layout.
//
// All is relaxed: no gate depends on it, and each word makes sense by itself.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "shm/file/clock.hpp"
#include "shm/file/fields.hpp"
#include "shm/table/notices.hpp"
#include "shm/table/swap_words.hpp"
#include "shm/table/terms.hpp"

namespace deft::shm {

/// The longest burst of each bucket. One more bucket takes the rest.
inline constexpr std::array<std::uint32_t, 21> burst_bounds_us{
    100,    200,     300,     500,     1'000,   2'000,     3'000,     5'000,     10'000,    20'000,    30'000,
    50'000, 100'000, 200'000, 300'000, 500'000, 1'000'000, 2'000'000, 3'000'000, 5'000'000, 10'000'000};

struct BurstCounts {
    std::array<std::uint64_t, burst_bounds_us.size() + 1> buckets{};
    std::uint64_t total_ns = 0;
};

/// Written by the owner, one thread at a time.
class BurstHistogram {
public:
    void add(std::chrono::nanoseconds length) {
        const auto* bound = std::ranges::lower_bound(burst_bounds_us, to_micros(length));
        buckets_[static_cast<std::size_t>(bound - burst_bounds_us.begin())].fetch_add(1, relaxed);
        total_ns_.fetch_add(to_word(length), relaxed);
    }

    void clear() {
        for (auto& bucket : buckets_) {
            bucket.store(0, relaxed);
        }
        total_ns_.store(0, relaxed);
    }

    [[nodiscard]] BurstCounts load() const {
        BurstCounts counts;
        std::ranges::transform(buckets_, counts.buckets.begin(),
                               [](const auto& bucket) { return bucket.load(relaxed); });
        counts.total_ns = total_ns_.load(relaxed);
        return counts;
    }

private:
    static constexpr auto relaxed = std::memory_order_relaxed;

    std::array<std::atomic<std::uint64_t>, burst_bounds_us.size() + 1> buckets_;
    std::atomic<std::uint64_t> total_ns_;
};

/// Written by the owner's planner.
struct UsageNotice {
    // Of the latest bursts.
    std::uint32_t p50_us = 0;
    std::uint32_t p99_us = 0;
    std::uint32_t allocated_mib_plus_one = 0;  ///< The device memory that the application asked for.
    // Of the latest requests.
    std::uint32_t request_p50_us = 0;
    std::uint32_t request_p99_us = 0;
};

/// A time in which a member had work behind a held gate.
struct Hold {
    static constexpr std::uint32_t longest_us = INT32_MAX;

    std::uint32_t end_us = 0;  ///< Wraps.
    std::uint32_t length_us : 31 = 0;
    std::uint32_t preempted : 1 = 0;  ///< Its burst had begun when the gate closed.

    static Hold ending(std::chrono::nanoseconds now, std::chrono::nanoseconds length, bool preempted) {
        return {wrapped_micros(now), std::min(to_micros(length), longest_us) & longest_us,
                preempted ? 1U : 0U};
    }

    /// Right if it ended within the 71 minutes before `now`.
    [[nodiscard]] std::chrono::nanoseconds end(std::chrono::nanoseconds now) const {
        using std::chrono::microseconds;
        return std::chrono::floor<microseconds>(now) - microseconds(wrapped_micros(now) - end_us);
    }
    bool operator==(const Hold&) const = default;

private:
    static std::uint32_t wrapped_micros(std::chrono::nanoseconds time) {
        return static_cast<std::uint32_t>(time / std::chrono::microseconds(1));
    }
};

/// The latest holds, in no order. Written by whoever frees the gate.
class HoldLog {
public:
    using Holds = std::array<Hold, 4>;

    void add(Hold hold) { holds_[count_.fetch_add(1, relaxed) % holds_.size()].store(hold, relaxed); }

    /// Goes on from the slot's earlier owners, and wraps. It rises just before a hold shows.
    [[nodiscard]] std::uint32_t count() const { return count_.load(relaxed); }

    [[nodiscard]] Holds load() const {
        Holds holds;
        std::ranges::transform(holds_, holds.begin(), [](const auto& hold) { return hold.load(relaxed); });
        return holds;
    }

private:
    static constexpr auto relaxed = std::memory_order_relaxed;
    static_assert(std::atomic<Hold>::is_always_lock_free);

    std::atomic<std::uint32_t> count_;
    std::array<std::atomic<Hold>, std::tuple_size_v<Holds>> holds_;
};

struct alignas(cache_line) Statistics {
    // The owner, as it runs.
    std::atomic<std::uint64_t> launches;
    std::atomic<std::uint64_t> graph_launches;
    std::atomic<std::uint64_t> gated_graph_launches;
    std::atomic<std::uint64_t> copies;
    std::atomic<std::uint64_t> points;
    std::atomic<std::uint64_t> bursts;
    std::atomic<std::uint64_t> anticipated;
    std::atomic<std::uint32_t> sync_mode;
    std::atomic<std::uint32_t> graph_limit;  ///< The latest GraphLimit that a launch met.
    std::atomic<std::uint64_t> gpu_time_ns;  ///< From the meter. It stays when the owner leaves.
    BurstHistogram burst_lengths;

    // The owner, before it becomes a member.
    std::atomic<std::uint64_t> pid_namespace;
    std::atomic<std::uint32_t> pid;
    std::atomic<std::uint32_t> uid;
    Text<176> name;
    Text<32> version;  ///< Of its library.

    // Each of these types names its writer.
    Notice<Tuning, 16> tuning;
    Notice<TrafficNotice, 16> traffic;
    Notice<Forecast, 24> forecast;
    Notice<UsageNotice, 8> usage;
    Text<128> obstacle;  ///< The owner's planner: the kernel that Forecast::obstacle_us speaks of.
    HoldLog holds;

    std::atomic<std::uint64_t> wasted_ns;  ///< The owner's watchdog: it held someone, and left the GPU idle.

    Notice<Terms, 12> terms;
    Text<64> account_name;                    ///< The owner, when it joins: that of Control::account.
    std::atomic<std::uint32_t> account_kind;  ///< The same: an AccountKind.
    std::atomic<std::uint32_t>
        recent_use_ppm;  ///< The owner's watchdog: its part of the GPU's time in the last 2 s.

    // The owner, while a more urgent process wants matrix products in pieces.
    std::atomic<std::uint64_t> products_cut;
    std::atomic<std::uint64_t> products_whole;

    // The owner, as its requests end.
    std::atomic<std::uint64_t> requests;
    BurstHistogram request_lengths;

    /// The owner's poller: since when it has held others, and neither submitted nor finished anything; or 0.
    std::atomic<std::uint64_t> quiet_since;

    /// Each new owner, before it raises the generation: the `gpu_time_ns` that it found.
    std::atomic<std::uint64_t> predecessor_gpu_time_ns;

    std::array<std::atomic<std::uint64_t>, 24> reserved;  ///< Zeroed by each new owner.
    SwapStatistics swap;
};

static_assert(sizeof(Statistics) == 1536);

}  // namespace deft::shm
