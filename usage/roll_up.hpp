#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "usage/entry.hpp"

namespace deft::usage {

/// Stands for the names that a roll-up has given up.
inline constexpr std::string_view other_names = "(other)";

/// The lines of fewer entries with the same totals, in at most `most_bytes`, which must hold one line.
///
/// Entries of one subject are joined, over longer times the older they are. If that is not enough, the
/// smallest ones lose their program's name, and at last their other names too.
std::string roll_up(std::vector<Entry> entries, Time now, std::size_t most_bytes);

}  // namespace deft::usage
