// What deft predict works out, and its two printed forms.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "predictor/planner.hpp"
#include "predictor/profile_file.hpp"

namespace deft::cli {

/// One request of the workload, without points.
struct RequestSummary {
    double launches = 0;
    std::chrono::nanoseconds gpu_time{0};
    std::chrono::nanoseconds latency{0};
    std::size_t queue_depth = 0;
    std::size_t longest_launch = 0;  ///< An index into Workload::launches.
};

struct PredictReport {
    predictor::Profile subject;
    predictor::Situation situation;
    std::vector<std::string> rival_names;  ///< In the order of Situation::rivals; "" for an assumed one.
    RequestSummary request;
    std::vector<predictor::Prediction> predictions;
    Spacing choice;
    std::optional<predictor::Obstacle> obstacle;

    bool any_rival_deadline() const;

    /// The part by which points lengthen a request.
    double cost(const predictor::Prediction& prediction) const;

    /// The part of its speed alone that it keeps beside the urgent processes.
    double throughput(const predictor::Prediction& prediction) const;
};

/// An urgent profile with no name stands for an assumed request. Throws Failure if a profile has too little
/// to predict from, or if an urgent one would not preempt the subject.
PredictReport make_report(predictor::Profile subject, std::vector<predictor::Profile> urgent);

std::string predict_text(const PredictReport& report);
std::string predict_json(const PredictReport& report);

inline Mode mode_of(predictor::PointKind kind) {
    return kind == predictor::PointKind::sync ? Mode::sync : Mode::gate;
}

}  // namespace deft::cli
