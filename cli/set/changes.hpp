// Changing the settings of one running process.
#pragma once

#include <optional>
#include <string>

#include "cli/common/selection.hpp"
#include "support/quantities.hpp"

namespace deft::cli {

/// What is empty stays as it is.
struct Changes {
    std::optional<int> priority{};
    std::optional<Mode> mode{};
    std::optional<Spacing> spacing{};
    std::optional<Deadline> slo{};
    std::optional<double> weight{};
    std::optional<double> limit{};

    bool operator==(const Changes&) const = default;
};

/// Returns what has changed, or nothing if the process has left. With the reach of a user, a weight or limit
/// is that of the user's account. Throws std::runtime_error if the caller may not make the change.
std::optional<std::string> change_process(const Match& match, const Changes& changes, Reach reach);

}  // namespace deft::cli
