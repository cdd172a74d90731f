// From windows to figures with their margins.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "cli/common/failure.hpp"
#include "cli/common/value_text.hpp"
#include "cli/compare/comparison.hpp"

namespace deft::cli::compare {
namespace {

using Values = std::vector<double>;

double mean_of(const Values& values) {
    return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

/// Student's t for a two-sided 95%.
double student(std::size_t degrees) {
    constexpr std::array few{12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31};
    return degrees <= few.size() ? few.at(degrees - 1) : 1.96 + 2.7 / static_cast<double>(degrees);
}

/// The value comes from all rounds together, and the margin from how far each round is from that. Requests
/// that follow each other are alike, so their own scatter would promise too much.
template <typename Statistic>
Estimate estimate(const Values& all, const std::vector<Values>& rounds, Statistic statistic) {
    const double value = statistic(all);
    double squares = 0;
    for (const Values& round : rounds) {
        squares += std::pow(statistic(round) - value, 2);
    }
    const auto count = static_cast<double>(rounds.size());
    return {value, student(rounds.size() - 1) * std::sqrt(squares / (count * (count - 1)))};
}

/// Its throughput is still in launches a second.
Figures figures_of(Comparison& comparison, std::size_t index, std::size_t scenario) {
    const Program& program = comparison.programs[index];
    Figures figures;
    Values rates;
    std::vector<Values> rate_rounds;
    std::vector<Values> rounds;
    double gpu_time = 0;
    double bursts = 0;
    for (const Window& window : comparison.windows) {
        if (window.program != index || window.scenario != scenario) {
            continue;
        }
        rates.push_back(window.launch_rate);
        rate_rounds.push_back({window.launch_rate});
        Values& lengths = rounds.emplace_back();
        for (const Request& request : window.requests) {
            lengths.push_back(request.length);
            figures.latencies.push_back(request.length);
            gpu_time += request.gpu_time;
            bursts += request.bursts;
        }
        std::ranges::sort(lengths);
    }
    std::erase(rounds, Values{});
    figures.throughput = estimate(rates, rate_rounds, mean_of);
    if ((program.urgent && rounds.size() < 2) || (scenario == alone && figures.throughput.value <= 0)) {
        throw Failure(ExitCode::failure,
                      fmt::format(R"({} did too little in the scenario "{}" to be measured; give it more )"
                                  "work, or give a longer --duration",
                                  program.name, comparison.scenarios[scenario].title));
    }
    if (!program.urgent) {
        return figures;
    }
    std::ranges::sort(figures.latencies);
    const auto percentile = [&](double part) {
        return estimate(figures.latencies, rounds,
                        [part](const Values& some) { return quantile(some, part); });
    };
    figures.p50 = percentile(0.5);
    figures.p95 = percentile(0.95);
    figures.p99 = percentile(0.99);
    const auto count = static_cast<double>(figures.latencies.size());
    figures.gpu_share = std::min(gpu_time / count / std::max(mean_of(figures.latencies), 1e-9), 1.0);
    figures.bursts = bursts / count;

    auto& deadline = comparison.results[index].deadline;
    if (scenario == alone && program.slo != Deadline{}) {
        deadline =
            program.slo.factor > 0 ? program.slo.factor * figures.p50.value : in_seconds(program.slo.time);
    }
    if (deadline) {
        figures.misses = estimate(figures.latencies, rounds, [limit = *deadline](const Values& some) {
            return static_cast<double>(some.end() - std::ranges::upper_bound(some, limit)) /
                   static_cast<double>(some.size());
        });
        // Rounds without a miss agree exactly, but show only that fewer than 3 in that many requests miss.
        figures.misses.margin = std::min(std::max(figures.misses.margin, 3 / count), 1.0);
    }
    return figures;
}

}  // namespace

double launch_rate(std::span<const Sample> samples) {
    double middle = 0;
    for (const Sample& sample : samples) {
        middle += sample.time / static_cast<double>(samples.size());
    }
    double rise = 0;
    double run = 0;
    for (const Sample& sample : samples) {
        rise += (sample.time - middle) * (sample.launches - samples.front().launches);
        run += std::pow(sample.time - middle, 2);
    }
    return samples.size() > 1 ? rise / run : 0;
}

double quantile(std::span<const double> sorted, double part) {
    const auto rank = static_cast<std::size_t>(std::ceil(part * static_cast<double>(sorted.size()) - 1e-9));
    return sorted[std::clamp<std::size_t>(rank, 1, sorted.size()) - 1];
}

void work_out_figures(Comparison& comparison) {
    for (std::size_t index = 0; index < comparison.programs.size(); ++index) {
        Estimate whole;
        for (std::size_t scenario = 0; scenario < comparison.scenarios.size(); ++scenario) {
            Figures figures = figures_of(comparison, index, scenario);
            const Estimate rate = figures.throughput;
            whole = scenario == alone ? rate : whole;
            const double part = rate.value / whole.value;
            const double of_whole = scenario == alone ? 0 : part * whole.margin;
            figures.throughput = {part, std::hypot(rate.margin, of_whole) / whole.value};
            comparison.results[index].figures.push_back(std::move(figures));
        }
    }
}

}  // namespace deft::cli::compare
