// Users' text (names, paths, option values) made safe to show.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace deft {

/// `text` with control characters, direction overrides and bytes that are not UTF-8 written as \xNN,
/// so that it cannot move the cursor, start a line or disguise what follows it.
std::string printable(std::string_view text);

/// The same without allocating. Stops at the last whole character that fits; returns the bytes written.
std::size_t write_printable(std::span<char> out, std::string_view text) noexcept;

/// `text` with only the bytes that are not UTF-8 written as \xNN, for formats that do their own escaping.
std::string valid_utf8(std::string_view text);

/// printable() in double quotes, as a string of JSON or of Prometheus's text format.
std::string in_quotes(std::string_view text);

/// A separator at the very end starts no further part.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Changes ASCII letters only, whatever the locale.
std::string lower_case(std::string_view text);

}  // namespace deft
