// A checkpoint moves device memory to the host, where too much of it would get the process killed.
#pragma once

#include <cstdint>
#include <string>

namespace deft::parking {

/// The least that the machine and each of the process's cgroups still allow. Tests give another `root`.
std::uint64_t free_host_memory(const std::string& root = "");

/// The process's own; 0 if unknown.
std::uint64_t resident_host_memory() noexcept;

}  // namespace deft::parking
