// The two forms of deft report.
#pragma once

#include <string>
#include <vector>

#include "report/diagnosis.hpp"

namespace deft::cli {

struct RunReport {
    std::vector<std::string> command;
    int exit_code = 0;
    report::Breakdown breakdown;  ///< With the first few kernels, syncs and enqueues only.
    report::Diagnosis diagnosis;
};

std::string report_text(const RunReport& run);
std::string report_json(const RunReport& run);

}  // namespace deft::cli
