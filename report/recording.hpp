// What a process leaves for `deft report`: one file of fixed size, which it keeps mapped and up to date, so
// that a kill loses nothing. The command reads it after the process has ended, and bounds what it reads.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "report/timeline.hpp"

namespace deft::report {

/// Names the folder for the recordings. `deft report` sets it; it is no option.
inline constexpr const char* recordings_variable = "DEFT_RECORDINGS";

/// Cut to `Size` bytes, and padded with zeros.
template <std::size_t Size>
struct FixedText {
    std::array<char, Size> letters{};

    void assign(std::string_view text) {
        letters.fill('\0');
        text.copy(letters.data(), Size);
    }
    [[nodiscard]] std::string text() const { return {letters.begin(), std::ranges::find(letters, '\0')}; }
};

template <typename Item, std::size_t Capacity>
struct FixedList {
    static constexpr std::size_t capacity = Capacity;

    std::uint64_t used = 0;
    std::array<Item, Capacity> items{};

    /// Null if it is full.
    Item* add() { return used < Capacity ? &items[used++] : nullptr; }
    [[nodiscard]] std::size_t size() const { return std::min<std::uint64_t>(used, Capacity); }
    [[nodiscard]] const Item* begin() const { return items.data(); }
    [[nodiscard]] const Item* end() const { return items.data() + size(); }
};

/// A bucket for each power of two, so that a few stalls do not move the typical value.
struct TimeHistogram {
    std::array<std::uint64_t, 64> counts{};
    std::array<nanoseconds, 64> sums{};

    void add(nanoseconds time) {
        const auto bucket = std::bit_width(static_cast<std::uint64_t>(time.count())) % counts.size();
        ++counts[bucket];
        sums[bucket] += time;
    }
};

struct Counts {
    std::uint64_t launches = 0;  ///< A graph is one.
    std::uint64_t copies = 0;    ///< With fills, and with the pageable ones.
    std::uint64_t pageable_copies = 0;
    std::uint64_t pageable_bytes = 0;
    std::uint64_t syncs = 0;
    std::uint64_t allocations = 0;  ///< With frees.
};

struct GpuRecord {
    std::int64_t ordinal = 0;  ///< As the process numbers it.
    FixedText<48> uuid;
    FixedText<96> name;
    TimeTotals totals;  ///< From its first work to its last work or sync.
    Counts counts;
    TimeHistogram launch_times;      ///< Of the calls that no full queue could block.
    nanoseconds timing_overhead{0};  ///< What the two events add to each sample.
};

/// All work of one function and shape on one GPU.
struct WorkRecord {
    /// What the smallest kernel is taken to last.
    static constexpr std::chrono::microseconds shortest{1};

    FixedText<200> name;
    std::uint32_t gpu = 0;  ///< Its place in the recording.
    std::uint32_t is_copy = 0;
    std::uint64_t count = 0;
    std::uint64_t clean_samples = 0;
    nanoseconds clean_time{0};
    /// The median of the latest samples, also of those that a hold or a slow host may have spoilt.
    nanoseconds rough_time{0};

    [[nodiscard]] std::optional<nanoseconds> duration(nanoseconds timing_overhead) const {
        const auto samples = static_cast<std::int64_t>(clean_samples);
        const nanoseconds timed = samples > 0 ? clean_time / samples : rough_time;
        if (timed <= nanoseconds(0)) {
            return std::nullopt;
        }
        return std::max<nanoseconds>(timed - std::clamp(timing_overhead, {}, timed), shortest);
    }
};

struct Frame {
    std::uint64_t module = 0;   ///< Its place in the recording, or beyond the end if it is unknown.
    std::uint64_t address = 0;  ///< Of the call, as in the module's file.
};

/// All syncs, or all enqueues for one OpenCL device, that were made from one call stack.
struct SyncRecord {
    static constexpr std::size_t most_frames = 48;

    FixedText<48> call;
    FixedList<Frame, most_frames> frames;
    std::uint64_t count = 0;
    nanoseconds waited{0};
    std::uint32_t opencl_device = 0;  ///< Its place in the recording, from 1. 0 for a sync.
};

struct CallTally {
    std::uint64_t count = 0;
    nanoseconds time{0};

    void add(nanoseconds more) {
        ++count;
        time += more;
    }
};

struct OpenclDeviceRecord {
    std::int64_t number = 0;  ///< Its place in its platform.
    FixedText<48> uuid;
    FixedText<96> name;
    CallTally enqueues;
    nanoseconds longest{0};
    std::uint64_t launches = 0;
    std::uint64_t moves = 0;     ///< Enqueues that brought a buffer back from another device.
    TimeHistogram launch_times;  ///< Without each kernel's first.
};

enum class OpenclCause : std::uint8_t { moving_buffers, blocking_transfers, compilation, one_thread };

struct OpenclRecord {
    FixedList<OpenclDeviceRecord, 64> devices;
    nanoseconds working_time{0};  ///< From the first enqueue to the last enqueue, build or wait.
    /// By OpenclCause. For `one_thread` it is the worst thread's time, and the count of its devices.
    std::array<CallTally, 4> causes{};
};

struct Recording {
    static constexpr std::uint64_t expected_magic = 0x4443'4552'5446'4544;  // "DEFTRECD"
    static constexpr std::uint32_t expected_version = 2;

    std::uint64_t magic = 0;
    std::uint32_t version = 0;
    std::uint32_t pid = 0;
    FixedText<176> name;
    FixedList<GpuRecord, 128> gpus;
    FixedList<WorkRecord, 8192> work;
    FixedList<SyncRecord, 256> syncs;
    FixedList<FixedText<1024>, 128> modules;
    OpenclRecord opencl;
};

static_assert(std::is_trivially_copyable_v<Recording>);

}  // namespace deft::report
