// One line of the usage record: what one subject used within some time. docs/usage.md gives the format.
#pragma once

#include <chrono>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace deft::usage {

/// It begins each line, and is part of each file's name.
inline constexpr unsigned format_version = 1;

using Time = std::chrono::sys_time<std::chrono::milliseconds>;

inline Time now() {
    return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
}

/// A process's own word on who it is.
struct Subject {
    std::uint32_t uid = 0;
    std::string user{};
    std::string group{};
    std::string name_space{};  ///< Empty outside Kubernetes.
    std::string name{};
    std::string gpu{};  ///< Its UUID.

    auto operator<=>(const Subject&) const = default;
};

struct Amounts {
    std::uint64_t gpu_us = 0;
    std::uint64_t memory_mib_ms = 0;
    std::uint64_t memory_unknown_ms = 0;  ///< The time that `memory_mib_ms` leaves out.
    std::uint64_t held_us = 0;
    std::uint64_t misses = 0;

    /// Each stops at its largest value.
    Amounts& operator+=(const Amounts& more);
    bool operator==(const Amounts&) const = default;
};

struct Entry {
    Time start;
    Time end;  ///< Not before `start`.
    Subject subject;
    Amounts amounts;

    bool operator==(const Entry&) const = default;
};

/// With its newline. Names are made printable, and cut short if they are very long.
std::string to_line(const Entry& entry);

/// Calls `take` for each sound line, whose names are printable, and returns the number of damaged ones. Text
/// after the last newline is neither, since it may still be being written.
std::size_t parse_lines(std::string_view text, const std::function<void(Entry)>& take);

}  // namespace deft::usage
