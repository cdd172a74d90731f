#include <fmt/format.h>

#include <array>

#include "cli/common/text_table.hpp"
#include "cli/common/value_text.hpp"
#include "cli/predict/report.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using std::chrono::nanoseconds;

constexpr std::array columns{Column{"SPACING", true}, Column{"POINTS", true}, Column{"LATENCY", true},
                             Column{"COST", true},    Column{"SHARED", true}, Column{"OWN MISSES", true},
                             Column{"MEAN", true},    Column{"P50", true},    Column{"P99", true},
                             Column{"MISSES", true},  Column{"KEEPS", true},  Column{"", false}};

constexpr std::string_view legend =
    "LATENCY is its own request with points, COST the rise over no points, SHARED with the time held.\n"
    "MEAN, P50 and P99 are the preemption delay that it causes, the context switch included.\n"
    "KEEPS is its throughput beside the urgent processes, against running alone.\n"
    "A bare number is a spacing in kernels, for comparison; auto chooses among the times.\n";

std::string percent(double fraction) {
    return fmt::format("{:.1f}%", fraction * 100);
}

std::string deadline_words(std::optional<nanoseconds> deadline) {
    return deadline ? fmt::format("deadline {}", milliseconds_text(*deadline)) : "no deadline";
}

std::string rival_words(const PredictReport& report, std::size_t index) {
    const std::string& name = report.rival_names.at(index);
    return name.empty() ? "the assumed request" : printable(name);
}

std::string launch_words(const predictor::Workload& workload, std::size_t index) {
    const predictor::Launch& launch = workload.launches.at(index);
    return fmt::format("{} ({})", printable(workload.names.at(launch.name)),
                       milliseconds_text(launch.gpu_time));
}

std::string subject_text(const PredictReport& report) {
    const RequestSummary& request = report.request;
    return fmt::format(
        "{} on {}: priority {}, {} mode, {}\n"
        "  A request: {:.0f} launches, {} on the GPU, {} without points, up to {} queued\n"
        "  Longest kernel: {}\n",
        printable(report.subject.name), printable(report.subject.gpu_model), report.situation.priority,
        mode_text(mode_of(report.situation.kind)), deadline_words(report.situation.deadline),
        request.launches, milliseconds_text(request.gpu_time), milliseconds_text(request.latency),
        request.queue_depth, launch_words(report.subject.workload, request.longest_launch));
}

std::string rivals_text(const PredictReport& report) {
    std::string text;
    for (std::size_t index = 0; index < report.rival_names.size(); ++index) {
        const auto& [priority, traffic] = report.situation.rivals[index];
        text += fmt::format(
            "Beside {}: priority {}, {}, {}{}, switch {}{}\n",
            report.rival_names[index].empty() ? "one short request, assumed for want of --urgent"
                                              : rival_words(report, index),
            priority, deadline_words(traffic.deadline), milliseconds_text(traffic.latency),
            traffic.rate_hz > 0 ? fmt::format(" at {:.4g} Hz", traffic.rate_hz) : " long",
            milliseconds_text(traffic.switch_cost), traffic.switch_measured ? "" : " (not measured)");
    }
    if (report.rival_names.size() > 1) {
        text +=
            fmt::format("The delays are those of {}; MISSES is the worst of all.\n", rival_words(report, 0));
    }
    return text;
}

Row row_of(const PredictReport& report, const predictor::Prediction& prediction) {
    return {spacing_text(prediction.spacing),
            fmt::format("{:.0f}", prediction.points),
            milliseconds_text(prediction.latency),
            percent(report.cost(prediction)),
            milliseconds_text(prediction.shared_latency),
            report.situation.deadline ? percent(prediction.own_misses) : "-",
            milliseconds_text(prediction.mean_delay),
            milliseconds_text(prediction.p50_delay),
            milliseconds_text(prediction.p99_delay),
            report.any_rival_deadline() ? percent(prediction.rival_misses) : "-",
            percent(report.throughput(prediction)),
            prediction.spacing == report.choice ? "<- auto" : ""};
}

std::string deadline_notes(const PredictReport& report) {
    std::string text;
    const auto check_reach = [&](const std::string& who, std::optional<nanoseconds> deadline,
                                 nanoseconds latency) {
        if (deadline && *deadline < latency) {
            text += fmt::format("Note: {}.\n", out_of_reach_text(who, *deadline, latency));
        }
    };
    check_reach(printable(report.subject.name), report.situation.deadline, report.request.latency);
    for (std::size_t index = 0; index < report.rival_names.size(); ++index) {
        const predictor::Traffic& traffic = report.situation.rivals[index].traffic;
        check_reach(rival_words(report, index), traffic.deadline, traffic.latency);
        if (traffic.deadline >= traffic.latency && traffic.slack().count() <= 0) {
            text += fmt::format(
                "Note: no spacing meets the deadline of {}. In the way: the context switch itself.\n",
                rival_words(report, index));
        }
    }
    if (report.obstacle) {
        text += fmt::format(
            "Note: no spacing meets the deadline of {}: at best {} of its requests miss. In the way: {}.\n",
            rival_words(report, report.obstacle->rival), percent(report.obstacle->misses),
            launch_words(report.subject.workload, report.obstacle->launch));
    }
    return text;
}

}  // namespace

std::string predict_text(const PredictReport& report) {
    std::vector<Row> rows;
    rows.reserve(report.predictions.size());
    for (const predictor::Prediction& prediction : report.predictions) {
        rows.push_back(row_of(report, prediction));
    }
    return fmt::format("{}{}\n{}\n{}{}", subject_text(report), rivals_text(report),
                       table_text(columns, std::move(rows)), legend, deadline_notes(report));
}

}  // namespace deft::cli
