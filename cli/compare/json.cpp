// The comparison as JSON, and as a page that draws that JSON.
#include <algorithm>
#include <cmath>

#include "cli/common/json_output.hpp"
#include "cli/compare/comparison.hpp"

namespace deft::cli::compare {
namespace {

constexpr std::string_view page_template =
#include "compare_page.inc"
    ;

Json estimate_json(const Estimate& estimate, bool known) {
    return known ? Json{{"value", estimate.value}, {"margin", estimate.margin}} : Json();
}

Json program_json(const Comparison& comparison, const Program& program, const Result& result) {
    Json figures = Json::object();
    for (const Figures& each : result.figures) {
        const std::string& id = comparison.scenarios[figures.size()].id;
        figures[id] = {{"throughput", estimate_json(each.throughput, true)},
                       {"requests", program.urgent ? Json(each.latencies.size()) : Json()},
                       {"p50_seconds", estimate_json(each.p50, program.urgent)},
                       {"p95_seconds", estimate_json(each.p95, program.urgent)},
                       {"p99_seconds", estimate_json(each.p99, program.urgent)},
                       {"misses", estimate_json(each.misses, result.deadline.has_value())},
                       {"gpu_share", program.urgent ? Json(each.gpu_share) : Json()}};
    }
    return {{"name", valid_utf8(program.name)},
            {"role", program.urgent ? "urgent" : "background"},
            {"command", valid_utf8(program.command)},
            {"priority", program.priority},
            {"deadline_seconds", or_null(result.deadline)},
            {"gpus", array_of(result.gpus, valid_utf8)},
            {"log", valid_utf8(program.log)},
            {"figures", figures}};
}

Json whole_json(const Comparison& comparison) {
    Json programs = Json::array();
    for (const Program& program : comparison.programs) {
        programs.push_back(program_json(comparison, program, comparison.results[programs.size()]));
    }
    const auto scenario_json = [](const Scenario& scenario) {
        return Json{{"id", scenario.id},
                    {"title", scenario.title},
                    {"meaning", scenario.meaning},
                    {"commands", scenario.commands}};
    };
    const auto window_json = [&](const Window& window) {
        return Json{{"program", window.program}, {"scenario", comparison.scenarios[window.scenario].id},
                    {"round", window.round + 1}, {"start_seconds", window.start},
                    {"end_seconds", window.end}, {"launches_per_second", window.launch_rate}};
    };
    const auto& [reason, text, chosen] = comparison.verdict;
    const Json verdict{{"helps", chosen.has_value()},
                       {"reason", reason},
                       {"text", text},
                       {"scenario", chosen ? Json(comparison.scenarios[*chosen].id) : Json()}};
    return {{"schema_version", 1},
            {"rounds", comparison.rounds},
            {"verdict", verdict},
            {"notes", comparison.notes},
            {"scenarios", array_of(comparison.scenarios, scenario_json)},
            {"programs", programs},
            {"windows", array_of(comparison.windows, window_json)}};
}

long in_micros(double seconds) {
    return std::lround(seconds * 1e6);
}

/// Points [n, latency] at which one request in n is slower, evenly spaced on a logarithmic axis.
Json tail_json(const Figures& figures) {
    Json points = Json::array();
    for (int step = 0; std::exp2(step / 8.0) <= static_cast<double>(figures.latencies.size()); ++step) {
        const double one_in = std::exp2(step / 8.0);
        points.push_back(Json::array({one_in, in_micros(quantile(figures.latencies, 1 - 1 / one_in))}));
    }
    return points;
}

/// Points [start within the window, latency]. Of many requests, the slowest stands for its neighbours.
Json dots_json(const Window& window) {
    constexpr std::size_t most = 150;
    Json points = Json::array();
    for (std::span rest(window.requests); !rest.empty();) {
        const auto group = rest.first(std::min((window.requests.size() + most - 1) / most, rest.size()));
        const Request slowest = std::ranges::max(group, {}, &Request::length);
        points.push_back(Json::array({in_micros(slowest.start - window.start), in_micros(slowest.length)}));
        rest = rest.subspan(group.size());
    }
    return points;
}

}  // namespace

std::string comparison_json(const Comparison& comparison, const std::string& page_path) {
    Json json = whole_json(comparison);
    json["page"] = text_or_null(page_path);
    return json_text(json);
}

std::string comparison_page(const Comparison& comparison) {
    Json json = whole_json(comparison);
    json["tails"] = array_of(comparison.results,
                             [](const Result& result) { return array_of(result.figures, tail_json); });
    json["dots"] = array_of(comparison.windows, dots_json);
    std::string data;
    for (const char letter : json.dump(-1, ' ', /*ensure_ascii=*/true)) {
        // Only a "<" could end the script element that holds the data.
        data += letter == '<' ? std::string("\\u003c") : std::string(1, letter);
    }
    constexpr std::string_view place = "DATA_GOES_HERE";
    return std::string(page_template).replace(page_template.find(place), place.size(), data);
}

}  // namespace deft::cli::compare
