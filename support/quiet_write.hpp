// Writes that cannot kill or stop the process, whose signal handlers are not Deft's to change.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string_view>

namespace deft {

/// One write(), but a closed pipe gives only EPIPE, and a file past `ulimit -f` only EFBIG, with no signal.
ssize_t write_quietly(int descriptor, std::string_view bytes) noexcept;

/// Drops the text if stderr has no room within `patience`, as when nobody reads its pipe. Later calls then
/// do not wait, until there is room again. Takes no lock, and keeps errno.
void write_to_stderr(std::string_view text, std::chrono::milliseconds patience) noexcept;

}  // namespace deft
