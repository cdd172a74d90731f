// Option values as people type them. Nothing here depends on the locale.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

namespace deft {

/// `text` without the spaces and line ends around it.
std::string_view trimmed(std::string_view text);

/// `value` without the spaces, carriage return and enclosing quotes that env files leave on it.
std::string_view bare_value(std::string_view value);

/// What comes before a trailing " # comment", which Docker's env files pass on as part of the value. It is
/// trimmed, but keeps its quotes, within which no comment starts.
std::string_view before_comment(std::string_view value);

/// The bare value of that.
std::string_view without_comment(std::string_view value);

// These take a bare value in lower case, and give nothing for one that is wrong or ambiguous.

/// Digits alone: "75".
std::optional<std::uint32_t> parse_count(std::string_view text);

/// A number with no unit: "3", "0.5".
std::optional<double> parse_number(std::string_view text);

/// Numbers with units, the largest unit first: "200us", "0.02s", "10m", "2 hours", "1h30m".
std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);

/// In bytes: "8gib", "8gi" and "8 g" are powers of two, and "8gb" of ten.
std::optional<std::uint64_t> parse_size(std::string_view text);

/// A number and a times sign: "1.6x", "1.6 ×".
std::optional<double> parse_factor(std::string_view text);

/// Events a second: "30", "29.97 hz", "30fps", "30/s".
std::optional<double> parse_rate(std::string_view text);

/// "10%" gives 0.1. Only zero may omit the sign, since "0.1" and "1" can each be read two ways.
std::optional<double> parse_percentage(std::string_view text);

}  // namespace deft
