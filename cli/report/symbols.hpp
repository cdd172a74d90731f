#pragma once

#include <vector>

#include "report/breakdown.hpp"

namespace deft::cli {

/// Fills in the functions and lines that binutils' addr2line can tell, if it is installed.
void symbolise(std::vector<report::SyncUse>& syncs);

}  // namespace deft::cli
