// A member's latest requests, one by one. Part of the table's layout.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <vector>

#include "shm/table/notices.hpp"

namespace deft::shm {

/// The table keeps whole microseconds, and lengths of up to 71 minutes.
struct RequestRecord {
    std::chrono::nanoseconds start{0};     ///< Of its first launch, as now() gives it.
    std::chrono::nanoseconds length{0};    ///< Until all of its work had finished.
    std::chrono::nanoseconds busy{0};      ///< The length of its bursts. The rest is the host's alone.
    std::chrono::nanoseconds gpu_time{0};  ///< By the meter.
    std::chrono::nanoseconds held{0};      ///< Behind a closed gate, for any reason.
    std::uint32_t bursts = 0;              ///< Up to 127.
    bool missed = false;                   ///< It took longer than the deadline.

    bool operator==(const RequestRecord&) const = default;
};

struct RecentRequests {
    std::vector<RequestRecord> requests;  ///< Oldest first.
    std::uint64_t count = 0;              ///< All that were ever logged: where the next reading begins.
    std::uint64_t lost = 0;               ///< Those before `requests` that were overwritten unread.
};

/// A ring. Written by the owner, one thread at a time.
///
/// Stores release and loads acquire. So a reader that sees a count sees the entries below it, and one that
/// sees a word of a newer entry then sees a count which shows that the older one is gone.
class RequestLog {
public:
    static constexpr std::uint64_t capacity = 256;

    void clear() { count_.store(0, std::memory_order_release); }

    void add(const RequestRecord& request) {
        const auto pair = [](auto high, auto low) {
            return std::uint64_t{to_micros(high)} << 32U | to_micros(low);
        };
        const auto start = static_cast<std::uint64_t>(request.start / std::chrono::microseconds(1));
        const std::uint64_t count = count_.load(std::memory_order_relaxed);
        Entry& entry = entries_[count % entries_.size()];
        entry[0].store(start << 8U | std::min(request.bursts, 127U) << 1U | (request.missed ? 1U : 0U),
                       std::memory_order_release);
        entry[1].store(pair(request.length, request.busy), std::memory_order_release);
        entry[2].store(pair(request.gpu_time, request.held), std::memory_order_release);
        count_.store(count + 1, std::memory_order_release);
    }

    /// Those after the first `since`. If there are fewer, the log has started anew, and so does the reading.
    [[nodiscard]] RecentRequests read(std::uint64_t since) const {
        const auto oldest_of = [](std::uint64_t count) { return count - std::min(count, capacity); };
        RecentRequests recent;
        recent.count = count_.load(std::memory_order_acquire);
        since = since <= recent.count ? since : 0;
        const std::uint64_t first = std::max(since, oldest_of(recent.count));
        for (std::uint64_t index = first; index < recent.count; ++index) {
            recent.requests.push_back(unpack(entries_[index % entries_.size()]));
        }
        const std::uint64_t intact =
            std::clamp(oldest_of(count_.load(std::memory_order_acquire)), first, recent.count);
        recent.requests.erase(recent.requests.begin(),
                              recent.requests.begin() + static_cast<std::ptrdiff_t>(intact - first));
        recent.lost = intact - since;
        return recent;
    }

private:
    using Entry = std::array<std::atomic<std::uint64_t>, 3>;

    static RequestRecord unpack(const Entry& entry) {
        const auto time = [](std::uint64_t micros) {
            return std::chrono::microseconds(micros % (std::uint64_t{1} << 52U));  // Room for sums.
        };
        const std::uint64_t head = entry[0].load(std::memory_order_acquire);
        const std::uint64_t lengths = entry[1].load(std::memory_order_acquire);
        const std::uint64_t parts = entry[2].load(std::memory_order_acquire);
        return {time(head >> 8U),   time(lengths >> 32U),     time(lengths & UINT32_MAX),
                time(parts >> 32U), time(parts & UINT32_MAX), static_cast<std::uint32_t>(head >> 1U & 127U),
                (head & 1U) != 0};
    }

    std::atomic<std::uint64_t> count_;
    std::array<Entry, capacity + 1> entries_;  ///< One more, for the entry that is being written.
};

}  // namespace deft::shm
