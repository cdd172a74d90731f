// NVTX's callbacks, which tell the scheduler when a range of one name begins and ends, in any domain.
#pragma once

#include <cstdint>
#include <string>

namespace deft::nvtx {

/// What NVTX hands to a tool.
using ExportTables = const void* (*)(std::uint32_t id);

/// False if this NVTX has no table of callbacks. The first name stays for good.
bool follow_ranges(ExportTables tables, const std::string& name);

}  // namespace deft::nvtx
