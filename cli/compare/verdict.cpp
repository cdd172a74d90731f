// Whether Deft helps, with which settings, and if not, why.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cli/compare/comparison.hpp"
#include "support/text.hpp"

namespace deft::cli::compare {
namespace {

constexpr double notable = 1.1;      ///< Latencies that differ by a smaller factor count as equal.
constexpr double few_misses = 0.01;  ///< A deadline that is missed no more often counts as met.
constexpr double long_run = 1.5e-3;  ///< Most of the driver's own time slice.

bool clearly_less(const Estimate& a, const Estimate& b) {
    return b.value - a.value > std::hypot(a.margin, b.margin);
}

/// Whether `holds` for the estimates of any percentile.
template <typename Relation>
bool at_any_percentile(const Figures& a, const Figures& b, Relation holds) {
    return holds(a.p50, b.p50) || holds(a.p95, b.p95) || holds(a.p99, b.p99);
}

bool seems_faster(const Figures& a, const Figures& b) {
    return at_any_percentile(a, b, [](auto x, auto y) { return x.value * notable < y.value; });
}

bool clearly_faster(const Figures& a, const Figures& b) {
    return at_any_percentile(
        a, b, [](auto x, auto y) { return x.value * notable < y.value && clearly_less(x, y); });
}

bool meets_deadline(const Result& result, std::size_t scenario) {
    return result.deadline && result.figures[scenario].misses.value <= few_misses;
}

/// Misses count first. Latency counts only where no deadline is met in both.
bool clearly_better(const Result& result, std::size_t a, std::size_t b) {
    const Figures& first = result.figures[a];
    const Figures& second = result.figures[b];
    if (clearly_less(first.misses, second.misses) || clearly_less(second.misses, first.misses)) {
        return first.misses.value < second.misses.value;
    }
    return !(meets_deadline(result, a) && meets_deadline(result, b)) && clearly_faster(first, second) &&
           !clearly_faster(second, first);
}

/// The same by the values alone, whatever their margins.
bool seems_better(const Result& result, std::size_t a, std::size_t b) {
    return result.figures[a].misses.value + few_misses < result.figures[b].misses.value ||
           (!meets_deadline(result, b) && seems_faster(result.figures[a], result.figures[b]));
}

/// Whether the same work makes more requests in `a` than in `b`, each of fewer bursts.
bool splits_requests(const Figures& a, const Figures& b) {
    constexpr double far = 1.25;
    return (far * a.bursts < b.bursts) &&
           (static_cast<double>(a.latencies.size()) * b.throughput.value >
            far * static_cast<double>(b.latencies.size()) * a.throughput.value);
}

class Judge {
public:
    explicit Judge(const Comparison& comparison) : comparison_(comparison) {}

    Verdict verdict() const {
        if (comparison_.scenarios.empty()) {
            return {
                "different_gpus",
                "Deft cannot help, because no urgent program shares a GPU with another of these programs. "
                "To see them share one, give them the same CUDA_VISIBLE_DEVICES.",
                {}};
        }
        if (auto unclear = unclear_requests()) {
            return std::move(*unclear);
        }
        std::optional<std::size_t> best;
        for (std::size_t scenario = first_deft; scenario < comparison_.scenarios.size(); ++scenario) {
            if (any_better(scenario, time_sliced) && (!best || beats(scenario, *best))) {
                best = scenario;
            }
        }
        return best ? Verdict{"helps", gains(*best), best} : why_not();
    }

private:
    template <typename Predicate>
    bool any(bool urgent, Predicate holds) const {
        for (std::size_t i = 0; i < comparison_.programs.size(); ++i) {
            if (comparison_.programs[i].urgent == urgent && holds(comparison_.results[i])) {
                return true;
            }
        }
        return false;
    }

    /// A stage is faster than a whole request, so such rows cannot be compared.
    std::optional<Verdict> unclear_requests() const {
        for (std::size_t i = 0; i < comparison_.programs.size(); ++i) {
            const std::vector<Figures>& rows = comparison_.results[i].figures;
            for (std::size_t row = 0; row < rows.size(); ++row) {
                const auto other = std::ranges::find_if(
                    rows, [&](const Figures& each) { return splits_requests(rows[row], each); });
                if (other != rows.end()) {
                    return Verdict{
                        "unclear_requests",
                        fmt::format(
                            R"(The rows cannot be compared. What counts as one request of {} in the row "{}" )"
                            R"(counts as several in the row "{}". Mark its requests with NVTX ranges, or give )"
                            "a gap that fits every row, and set DEFT_REQUEST in its command.",
                            printable(comparison_.programs[i].name),
                            comparison_.scenarios[static_cast<std::size_t>(other - rows.begin())].title,
                            comparison_.scenarios[row].title),
                        {}};
                }
            }
        }
        return std::nullopt;
    }

    bool any_better(std::size_t a, std::size_t b) const {
        return any(true, [=](const Result& result) { return clearly_better(result, a, b); });
    }

    /// Of two that cannot be told apart, the earlier is the simpler, and stays.
    bool beats(std::size_t later, std::size_t earlier) const {
        if (any_better(later, earlier)) {
            return !any_better(earlier, later);
        }
        const auto gets_more = [this](std::size_t a, std::size_t b) {
            return any(false, [=](const Result& result) {
                return clearly_less(result.figures[b].throughput, result.figures[a].throughput);
            });
        };
        return gets_more(later, earlier) && !gets_more(earlier, later) &&
               !any(true, [=](const Result& result) { return seems_better(result, earlier, later); });
    }

    std::string gains(std::size_t scenario) const {
        std::string text =
            fmt::format(R"(Deft helps. Use the settings of the row "{}". Against time-slicing:)",
                        comparison_.scenarios[scenario].title);
        for (std::size_t i = 0; i < comparison_.programs.size(); ++i) {
            const Result& result = comparison_.results[i];
            const Figures& before = result.figures[time_sliced];
            const Figures& after = result.figures[scenario];
            text += "\n- " + printable(comparison_.programs[i].name);
            if (!comparison_.programs[i].urgent) {
                text += fmt::format(" goes from {:.0f}% to {:.0f}% of its throughput alone.",
                                    100 * before.throughput.value, 100 * after.throughput.value);
                continue;
            }
            text += fmt::format(" goes from {} to {} ms at p50, and from {} to {} ms at p99.",
                                in_milliseconds(before.p50.value), in_milliseconds(after.p50.value),
                                in_milliseconds(before.p99.value), in_milliseconds(after.p99.value));
            if (result.deadline) {
                text += fmt::format(" Its misses go from {:.1f}% to {:.1f}%.", 100 * before.misses.value,
                                    100 * after.misses.value);
            }
            if (clearly_better(result, time_sliced, scenario)) {
                text += " That is worse; try a higher --priority for it.";
            }
        }
        return text;
    }

    Verdict why_not() const {
        const auto no = [](const char* reason, const char* text) { return Verdict{reason, text, {}}; };
        if (!any(true, [](const Result& result) { return !meets_deadline(result, time_sliced); })) {
            return no("deadlines_met",
                      "You do not need Deft here: time-slicing already meets every deadline.");
        }
        const bool host_bound =
            !any(true, [](const Result& result) { return result.figures[alone].gpu_share > 0.5; });
        if (!any(true, [](const Result& result) { return seems_better(result, alone, time_sliced); })) {
            return host_bound
                       ? no("host_bound",
                            "Deft does not help here. Sharing hardly slows the urgent requests, which spend "
                            "most of their time on the host. deft report shows where that time goes.")
                       : no("no_contention",
                            "Deft does not help here. The urgent requests are about as fast time-sliced as "
                            "alone, so the programs seldom want the GPU at the same time.");
        }
        const bool contended = any_better(alone, time_sliced);
        if (contended && any(false, [](const Result& result) { return result.longest_run > long_run; })) {
            return no(
                "long_kernel",
                "Deft does not help here, because the background has a long kernel, and a running kernel "
                "is never cut short. Try smaller batches there.");
        }
        bool promising = !contended;
        for (std::size_t scenario = first_deft; scenario < comparison_.scenarios.size(); ++scenario) {
            promising |=
                any(true, [=](const Result& result) { return seems_better(result, scenario, time_sliced); });
        }
        if (promising) {
            return no(
                "noise",
                "The rounds differ too much to tell whether Deft helps. Give a longer --duration and more "
                "--rounds, and stop other work on this machine.");
        }
        return host_bound
                   ? no("host_bound",
                        "Deft does not help here. The urgent requests spend most of their time on the host, "
                        "so the programs may be competing for the CPU. deft report shows where that time "
                        "goes.")
                   : no("no_gain",
                        "Deft does not help here. Sharing slows the urgent requests, but holding the "
                        "background's kernels does not speed them up. The programs may be competing for the "
                        "CPU or the bus, or the urgent ones with each other.");
    }

    const Comparison& comparison_;
};

/// What would mislead someone who read only the figures.
void add_notes(const Comparison& comparison, std::size_t index, std::vector<std::string>& notes) {
    const std::string name = printable(comparison.programs[index].name);
    const Result& result = comparison.results[index];
    if (!comparison.programs[index].urgent) {
        if (result.longest_run > long_run) {
            notes.push_back(
                fmt::format("By its own timings, {} may run on for {} ms before Deft can stop it.", name,
                            in_milliseconds(result.longest_run)));
        }
        return;
    }
    const Figures& calm = result.figures[alone];
    if (result.deadline && calm.misses.value > 10 * few_misses) {
        notes.push_back(fmt::format("{} misses its deadline in {:.0f}% of its requests even alone.", name,
                                    100 * calm.misses.value));
    }
    if (constexpr std::size_t enough = 200; calm.latencies.size() < enough) {
        notes.push_back(
            fmt::format("{} served only {} requests alone, so its p99 is rough. A longer --duration helps.",
                        name, calm.latencies.size()));
    }
    for (std::size_t scenario = time_sliced; scenario < result.figures.size(); ++scenario) {
        const Figures& figures = result.figures[scenario];
        const double expected = static_cast<double>(calm.latencies.size()) * figures.throughput.value;
        if (static_cast<double>(figures.latencies.size()) < 0.8 * expected) {
            notes.push_back(fmt::format(
                R"(In the row "{}", requests of {} queued up. Those that ran back to back count as one long one.)",
                comparison.scenarios[scenario].title, name));
        }
    }
}

}  // namespace

void judge(Comparison& comparison) {
    comparison.verdict = Judge(comparison).verdict();
    for (std::size_t i = 0; i < comparison.programs.size() && !comparison.scenarios.empty(); ++i) {
        add_notes(comparison, i, comparison.notes);
    }
}

}  // namespace deft::cli::compare
