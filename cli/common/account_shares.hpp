// Each account's due and actual share of one GPU, for status, top and the metrics.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "shm/table/inspect.hpp"

namespace deft::cli {

/// An account's processes of one priority. Shares are fractions of the GPU's time.
struct AccountShare {
    std::uint64_t id = 0;
    AccountKind kind = AccountKind::process;
    std::string name;
    int priority = 0;
    std::size_t processes = 0;
    double weight = 1;
    double limit = 1;   ///< Its own, or the sum of its jobs' if that is less.
    double due = 0;     ///< Beside those that are busy now. 0 while it is not.
    double actual = 0;  ///< In the last 2 s.

    /// As in "user alice".
    [[nodiscard]] std::string label() const { return std::string(name_of(kind)) + ' ' + name; }
};

/// The most urgent first. It leaves out those of a priority at which nobody has shares or a limit.
std::vector<AccountShare> account_shares(std::span<const shm::MemberInfo* const> members);

/// An indented table that is safe for a terminal, or nothing if there are none.
std::string shares_text(const std::vector<AccountShare>& shares);

}  // namespace deft::cli
