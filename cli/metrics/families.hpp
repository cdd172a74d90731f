// A reading as Prometheus metrics. Their names and labels are part of Deft's interface.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cli/common/monitor/usage.hpp"

namespace deft::cli::metrics {

/// The values are users' text. An empty one is left out.
using Labels = std::vector<std::pair<std::string_view, std::string>>;

struct Series {
    Labels labels;
    double value = 0;
    std::string_view suffix{};  ///< Of the name, in a histogram: _bucket, _sum or _count.
};

struct Family {
    std::string_view name;
    std::string_view help;
    std::vector<Series> series{};

    [[nodiscard]] std::string_view type() const {
        if (!series.empty() && !series.front().suffix.empty()) {
            return "histogram";
        }
        return name.ends_with("_total") ? "counter" : "gauge";
    }
};

/// What is unknown has no series, and a family without any is left out.
std::vector<Family> families_of(const Usage& usage);

std::string exposition_text(const std::vector<Family>& families);
std::string families_json(const std::vector<Family>& families);

}  // namespace deft::cli::metrics
