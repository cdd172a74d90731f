// What deft compare has measured, what follows from it, and its printed forms. Times are in seconds, and
// moments are those of the monotonic clock.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/compare/plan.hpp"

namespace deft::cli::compare {

struct Request {
    double start = 0;
    double length = 0;
    double gpu_time = 0;
    double bursts = 1;
};

/// One program in one scenario of one round.
struct Window {
    std::size_t program = 0;
    std::size_t scenario = 0;
    std::size_t round = 0;
    double start = 0;
    double end = 0;
    double launch_rate = 0;
    std::vector<Request> requests{};  ///< Of an urgent program: all that ran during any of the window.
};

/// The true value is within the margin 95 times in 100.
struct Estimate {
    double value = 0;
    double margin = 0;
};

/// One program in one scenario. A background program has only a throughput.
struct Figures {
    Estimate throughput;            ///< As a part of that alone.
    std::vector<double> latencies;  ///< Sorted.
    Estimate p50;
    Estimate p95;
    Estimate p99;
    Estimate misses;       ///< As a part of the requests. Zero without a deadline.
    double gpu_share = 0;  ///< The part of the latency in which its own work ran.
    double bursts = 0;     ///< In a request, on average.
};

struct Result {
    std::vector<std::string> gpus;
    /// How long its work may run on once it is held, at the closest spacing. Zero if unknown.
    double longest_run = 0;
    std::optional<double> deadline;
    std::vector<Figures> figures;  ///< For each scenario.
};

struct Verdict {
    std::string reason;                   ///< "helps", or why Deft does not.
    std::string text;                     ///< Safe for a terminal.
    std::optional<std::size_t> scenario;  ///< The one to use.
};

struct Comparison {
    std::vector<Program> programs;
    std::vector<Result> results;      ///< For each program.
    std::vector<Scenario> scenarios;  ///< None if no urgent program shares its GPU.
    std::vector<Window> windows;      ///< In the order of time.
    std::size_t rounds = 0;
    std::vector<std::string> notes;  ///< Safe for a terminal.
    Verdict verdict;
};

/// A program's count of launches at a moment.
struct Sample {
    double time = 0;
    double launches = 0;
};

/// The slope of the best line through them. A step's launches come in one lump, which this evens out far
/// better than the difference between the ends does.
double launch_rate(std::span<const Sample> samples);

/// The least of the sorted values that this part of them do not exceed. There must be some.
double quantile(std::span<const double> sorted, double part);

/// Fills in each result's deadline and figures from the windows. Throws Failure if some have no data.
void work_out_figures(Comparison& comparison);

/// Fills in the verdict from the figures, and adds notes.
void judge(Comparison& comparison);

/// "1.23", "12.3", "123".
std::string in_milliseconds(double seconds);

std::string comparison_text(const Comparison& comparison);
std::string comparison_json(const Comparison& comparison, const std::string& page_path);
std::string comparison_page(const Comparison& comparison);

}  // namespace deft::cli::compare
