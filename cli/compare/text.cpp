// The comparison for a terminal.
#include <fmt/ranges.h>

#include <array>

#include "cli/common/text_table.hpp"
#include "cli/compare/comparison.hpp"
#include "support/text.hpp"

namespace deft::cli::compare {
namespace {

int decimals_for(double seconds) {
    return (seconds < 0.01 ? 1 : 0) + (seconds < 0.1 ? 1 : 0);
}

std::string latency_cell(const Estimate& time) {
    return fmt::format("{0:.{2}f} +/-{1:.{2}f}", time.value * 1e3, time.margin * 1e3,
                       decimals_for(time.value));
}

std::string percent_cell(const Estimate& part, int decimals) {
    return fmt::format("{0:.{2}f}% +/-{1:.{2}f}", part.value * 100, part.margin * 100, decimals);
}

std::string program_table(const Comparison& comparison, const Program& program, const Result& result) {
    constexpr std::array<Column, 7> columns{{{"SCENARIO", false},
                                             {"THROUGHPUT", true},
                                             {"REQUESTS", true},
                                             {"P50 (MS)", true},
                                             {"P95 (MS)", true},
                                             {"P99 (MS)", true},
                                             {"MISSED", true}}};
    std::vector<Row> rows;
    rows.reserve(result.figures.size());
    for (const Figures& figures : result.figures) {
        rows.push_back({comparison.scenarios[rows.size()].title, percent_cell(figures.throughput, 0),
                        std::to_string(figures.latencies.size()), latency_cell(figures.p50),
                        latency_cell(figures.p95), latency_cell(figures.p99),
                        percent_cell(figures.misses, 1)});
    }
    const std::size_t shown = program.urgent ? columns.size() - (result.deadline ? 0 : 1) : 2;
    return fmt::format(
        "{} ({}{})\n{}\n", printable(program.name), program.urgent ? "urgent" : "background",
        result.deadline ? fmt::format(", deadline {} ms", in_milliseconds(*result.deadline)) : "",
        table_text(std::span(columns).first(shown), std::move(rows)));
}

}  // namespace

std::string in_milliseconds(double seconds) {
    return fmt::format("{:.{}f}", seconds * 1e3, decimals_for(seconds));
}

std::string comparison_text(const Comparison& comparison) {
    std::string text;
    if (!comparison.scenarios.empty()) {
        text = fmt::format("Measured in {} rounds. The margins (+/-) are for 95% confidence.\n\n",
                           comparison.rounds);
        for (std::size_t i = 0; i < comparison.programs.size(); ++i) {
            text += program_table(comparison, comparison.programs[i], comparison.results[i]);
        }
    }
    for (const std::string& note : comparison.notes) {
        text += fmt::format("Note: {}\n", note);
    }
    text += fmt::format("{}{}\n", comparison.notes.empty() ? "" : "\n", comparison.verdict.text);
    if (const auto scenario = comparison.verdict.scenario) {
        text += fmt::format("\nStart the programs like this:\n  {}\n",
                            fmt::join(comparison.scenarios[*scenario].commands, "\n  "));
    }
    return text;
}

}  // namespace deft::cli::compare
