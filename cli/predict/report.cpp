#include "cli/predict/report.hpp"

#include <algorithm>

#include "cli/common/failure.hpp"
#include "predictor/traffic.hpp"

namespace deft::cli {
namespace {

using namespace std::chrono_literals;
using predictor::Profile;

/// As the process would publish it: with its deadline as a time.
predictor::Traffic traffic_of(const Profile& profile) {
    predictor::Traffic saved = profile.traffic;
    if (saved.latency == 0ns) {
        saved.latency = predictor::Timeline(profile.workload, nullptr).latency();
    }
    if (saved.latency == 0ns) {
        throw Failure(
            ExitCode::failure,
            fmt::format(R"(the profile of "{}" has no latency yet; let it serve at least five requests)",
                        profile.name));
    }
    predictor::TrafficEstimator estimator(saved);
    estimator.update({}, 0, profile.slo, 0ns);
    return estimator.traffic();
}

void check_preempts(const Profile& urgent, const Profile& subject) {
    if (predictor::preempts(urgent.priority, subject.priority, urgent.slo != Deadline{})) {
        return;
    }
    throw Failure(
        ExitCode::failure,
        fmt::format(
            R"({} (priority {}) is not more urgent than "{}" (priority {}), so no points would be placed; change that with --priority or --urgent-priority)",
            urgent.name.empty() ? "the assumed request" : fmt::format("\"{}\"", urgent.name), urgent.priority,
            subject.name, subject.priority));
}

RequestSummary summarise(const predictor::Workload& workload) {
    const predictor::Timeline alone(workload, nullptr);
    RequestSummary summary;
    summary.launches = static_cast<double>(workload.launches.size()) / workload.requests;
    summary.latency = alone.latency();
    summary.queue_depth = alone.peak_queue_depth();
    for (std::size_t index = 0; index < workload.launches.size(); ++index) {
        const auto time = workload.launches[index].gpu_time;
        summary.gpu_time += time;
        if (time > workload.launches[summary.longest_launch].gpu_time) {
            summary.longest_launch = index;
        }
    }
    summary.gpu_time /= workload.requests;
    return summary;
}

}  // namespace

bool PredictReport::any_rival_deadline() const {
    return std::any_of(situation.rivals.begin(), situation.rivals.end(),
                       [](const predictor::Rival& rival) { return rival.traffic.deadline.has_value(); });
}

double PredictReport::cost(const predictor::Prediction& prediction) const {
    return std::chrono::duration<double>(prediction.latency - request.latency) /
           std::max(request.latency, 1ns);
}

double PredictReport::throughput(const predictor::Prediction& prediction) const {
    return std::chrono::duration<double>(request.latency) / std::max(prediction.shared_latency, 1ns);
}

PredictReport make_report(Profile subject, std::vector<Profile> urgent) {
    if (subject.workload.launches.empty()) {
        throw Failure(
            ExitCode::failure,
            fmt::format(
                R"(the profile of "{}" has no launches yet; let it serve a few more requests, since it takes three alike to find them)",
                subject.name));
    }
    PredictReport report;
    const predictor::Workload& workload = subject.workload;
    report.situation = {
        subject.priority, predictor::deadline_for(workload, subject.slo), subject.kind, subject.costs, {}};
    std::stable_sort(urgent.begin(), urgent.end(),
                     [](const Profile& a, const Profile& b) { return a.priority > b.priority; });
    for (const Profile& profile : urgent) {
        check_preempts(profile, subject);
        report.situation.rivals.push_back({profile.priority, traffic_of(profile)});
        report.rival_names.push_back(profile.name);
    }
    report.request = summarise(workload);
    for (const Spacing& spacing : predictor::candidate_spacings()) {
        report.predictions.push_back(predictor::predict(workload, report.situation, spacing));
    }
    for (const std::uint32_t kernels : {1U, 4U, 20U}) {
        report.predictions.push_back(predictor::predict(workload, report.situation, {.kernels = kernels}));
    }
    report.choice = predictor::choose_spacing(workload, report.situation);
    report.obstacle = predictor::find_obstacle(workload, report.situation);
    report.subject = std::move(subject);
    return report;
}

}  // namespace deft::cli
