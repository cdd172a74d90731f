// Which bursts make up one request, such as a frame's detection and, after some work on the host, its
// classification.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "policy/demand.hpp"

namespace deft::policy {

/// How often a group must have repeated, and its most bursts.
inline constexpr std::size_t group_repeats = 12;
inline constexpr std::size_t largest_group = 6;

struct SeenBurst {
    std::chrono::nanoseconds gap = never;  ///< Since the end of the one before.
    std::uint64_t function = 0;            ///< Of its first launch.
    std::uint64_t kind = 0;                ///< Equal for bursts that do about the same work.
};

struct Pattern {
    std::size_t bursts = 1;
    std::chrono::nanoseconds ending_gap{0};  ///< A gap this long ends a request, even one with fewer bursts.
    /// The field that tells a request's first burst from its others, if one does, and its value there.
    std::uint64_t SeenBurst::*mark = nullptr;
    std::uint64_t first = 0;

    [[nodiscard]] bool may_begin(const SeenBurst& burst) const {
        return mark == nullptr || burst.*mark == first;
    }
    [[nodiscard]] bool may_follow(const SeenBurst& burst) const {
        return burst.gap < ending_gap && (mark == nullptr || burst.*mark != first);
    }
    /// Whether these bursts are one whole request, and could not as well be the middle of something else.
    [[nodiscard]] bool fits(std::span<const SeenBurst> request) const;
};

/// The group that ends with the last of these bursts and has repeated, if there is one. The longest of a
/// group's gaps lies between two requests.
std::optional<Pattern> find_pattern(std::span<const SeenBurst> bursts);

/// Follows a process's bursts as they end, and says where its requests do.
class Grouper {
public:
    /// It learns the pattern, unless it is given one.
    explicit Grouper(const std::optional<Pattern>& fixed = std::nullopt)
        : pattern_(fixed.value_or(Pattern{})), learns_(!fixed) {}

    [[nodiscard]] const Pattern& pattern() const { return pattern_; }

    /// Adds a burst to the open request, or opens one. True if nothing more can belong to it.
    bool add(const SeenBurst& burst);

    /// Ends the open request. If that shows a new pattern, it returns how many whole groups the latest
    /// requests, of one burst each, have really been.
    std::size_t close();

private:
    [[nodiscard]] std::size_t groups_among_singles() const;
    [[nodiscard]] std::span<const SeenBurst> latest(std::size_t count) const;

    Pattern pattern_;
    bool learns_;
    std::array<SeenBurst, group_repeats * largest_group> history_{};  ///< The latest is last.
    std::size_t seen_ = 0;
    std::size_t open_ = 0;  ///< The bursts of the open request.
    // Of the latest requests, in a row.
    std::size_t singles_ = 0;
    std::size_t misfits_ = 0;
};

}  // namespace deft::policy
