// Needs and holders in words. Names come from other users: print these only through the log or complain().
#pragma once

#include <cstdint>
#include <string>

#include "placement/snapshot.hpp"
#include "policy/visibility.hpp"

namespace deft::placement {

/// "512 MiB", "7.5 GiB".
std::string size_text(std::uint64_t bytes);

/// "2 exclusive devices with 8.0 GiB free".
std::string need_text(const policy::Need& need);

/// "train (PID 12, alice)".
std::string owner_text(const policy::Owner& owner);

/// Who has each of the `allowed` devices, and who is ahead in the queue, short enough for one line of the
/// log.
std::string holders_text(const Snapshot& snapshot, const policy::Selection& allowed);

}  // namespace deft::placement
