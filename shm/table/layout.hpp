// The table: one file for each GPU, mapped by every process that uses it. Each member has a slot in it, made
// of control words, which scheduling needs, and statistics, which it does not.
//
// This header is the contract between processes, which may run different releases. A field may be added in
// reserved space if zero is a valid value for it. Any other change needs a new `table_version`, which is part
// of the file's name.
//
// Any member may write anything here and may die at any instruction, so every field is one lock-free word,
// and no reader indexes or waits by a value without bounding it. Times are shm::now() in nanoseconds.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "shm/table/control.hpp"
#include "shm/table/request_log.hpp"
#include "shm/table/statistics.hpp"

namespace deft::shm {

inline constexpr std::uint64_t table_magic = 0x4c42'4154'5446'4544;  // "DEFTTABL"
inline constexpr std::uint32_t table_version = 2;
inline constexpr std::uint32_t slot_count = 1024;
/// Only the first slots have a log of requests, since all of the file takes memory. Joiners take the lowest.
inline constexpr std::uint32_t slots_with_log = 40;

static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "the words are shared between processes");

struct alignas(cache_line) Header {
    Signature signature;  ///< The creator, before the file gets its name.
    /// Joiners raise it: no slot from here on ever had an owner. Sequentially consistent, like a status.
    std::atomic<std::uint32_t> slots_used;

    std::array<std::byte, 4076> reserved;
};

/// One member's part of the table. Slots never move.
struct Slot {
    std::uint32_t index;
    Control& control;
    Statistics& statistics;
};

struct Table {
    Header header;
    std::array<Control, slot_count> controls;
    std::array<Statistics, slot_count> statistics;
    std::array<RequestLog, slots_with_log> request_logs;

    [[nodiscard]] Slot slot(std::uint32_t index) { return {index, controls[index], statistics[index]}; }
    /// Null if the slot has none.
    [[nodiscard]] RequestLog* request_log(std::uint32_t index) {
        return index < slots_with_log ? &request_logs[index] : nullptr;
    }
    [[nodiscard]] std::uint32_t slots_used() const {
        const std::uint32_t used = header.slots_used.load();
        return used < slot_count ? used : slot_count;
    }
};

static_assert(sizeof(Header) == 4096);
static_assert(sizeof(Table) <= 2U << 20U, "messages about a full folder ask for 2 MiB");

constexpr std::size_t control_offset(std::uint32_t index) {
    return offsetof(Table, controls) + index * sizeof(Control);
}

}  // namespace deft::shm
