#include "cli/common/json_output.hpp"
#include "cli/predict/report.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using namespace std::chrono_literals;

/// Raised when a field is removed or changes its meaning, not when one is added.
constexpr int schema_version = 1;

Json launch_json(const predictor::Workload& workload, std::size_t index) {
    const predictor::Launch& launch = workload.launches.at(index);
    return {{"kernel", valid_utf8(workload.names.at(launch.name))}, {"seconds", in_seconds(launch.gpu_time)}};
}

Json workload_json(const PredictReport& report) {
    return {
        {"launches", report.request.launches},
        {"gpu_seconds", in_seconds(report.request.gpu_time)},
        {"queue_depth", report.request.queue_depth},
        {"alone_latency_seconds", in_seconds(report.request.latency)},
        {"longest", launch_json(report.subject.workload, report.request.longest_launch)},
    };
}

Json rival_json(const predictor::Rival& rival, const std::string& name) {
    return {
        {"name", text_or_null(name)},
        {"assumed", name.empty()},
        {"priority", rival.priority},
        {"rate_hz", rival.traffic.rate_hz},
        {"latency_seconds", in_seconds(rival.traffic.latency)},
        {"switch_seconds", in_seconds(rival.traffic.switch_cost)},
        {"switch_measured", rival.traffic.switch_measured},
        {"deadline_seconds", seconds_or_null(rival.traffic.deadline.value_or(0ns))},
    };
}

Json prediction_json(const PredictReport& report, const predictor::Prediction& prediction) {
    Json json = spacing_json(prediction.spacing);
    json.update(Json{
        {"sync_every", spacing_text(prediction.spacing)},
        {"chosen", prediction.spacing == report.choice},
        {"points", prediction.points},
        {"latency_seconds", in_seconds(prediction.latency)},
        {"cost", report.cost(prediction)},
        {"shared_latency_seconds", in_seconds(prediction.shared_latency)},
        {"throughput", report.throughput(prediction)},
        {"own_misses", report.situation.deadline ? Json(prediction.own_misses) : Json()},
        {"mean_preemption_seconds", in_seconds(prediction.mean_delay)},
        {"p50_preemption_seconds", in_seconds(prediction.p50_delay)},
        {"p99_preemption_seconds", in_seconds(prediction.p99_delay)},
        {"urgent_misses", report.any_rival_deadline() ? Json(prediction.rival_misses) : Json()},
    });
    return json;
}

Json obstacle_json(const PredictReport& report) {
    if (!report.obstacle) {
        return {};
    }
    Json json = launch_json(report.subject.workload, report.obstacle->launch);
    json["urgent"] = report.obstacle->rival;
    json["misses"] = report.obstacle->misses;
    return json;
}

}  // namespace

std::string predict_json(const PredictReport& report) {
    Json urgent = Json::array();
    for (std::size_t index = 0; index < report.rival_names.size(); ++index) {
        urgent.push_back(rival_json(report.situation.rivals[index], report.rival_names[index]));
    }
    Json spacings = Json::array();
    for (const predictor::Prediction& prediction : report.predictions) {
        spacings.push_back(prediction_json(report, prediction));
    }
    return json_text({
        {"schema_version", schema_version},
        {"name", valid_utf8(report.subject.name)},
        {"gpu_model", valid_utf8(report.subject.gpu_model)},
        {"priority", report.situation.priority},
        {"mode", mode_text(mode_of(report.situation.kind))},
        {"deadline_seconds", seconds_or_null(report.situation.deadline.value_or(0ns))},
        {"workload", workload_json(report)},
        {"urgent", std::move(urgent)},
        {"spacings", std::move(spacings)},
        {"choice", spacing_text(report.choice)},
        {"obstacle", obstacle_json(report)},
    });
}

}  // namespace deft::cli
