#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "predictor/workload.hpp"
#include "support/quantities.hpp"

namespace deft::predictor {

/// One finished burst of the process's own.
struct Burst {
    std::chrono::nanoseconds start{0};
    std::chrono::nanoseconds length{0};
    std::chrono::nanoseconds gpu_time{0};   ///< By the meter, which adds up streams that overlap.
    std::chrono::nanoseconds held{0};       ///< For how much of its length it needed the GPU.
    std::chrono::nanoseconds delay{0};      ///< The part of its length in which others probably ran on.
    std::uint64_t kind = 0;                 ///< Equal for bursts that do about the same work.
    std::uint32_t waits = 0;                ///< How often its work drained.
    bool contended = false;                 ///< Another process was active on the GPU when it began.
    bool time_sliced = false;               ///< Another process ran beside it, or held it.
    std::chrono::nanoseconds waited{0};     ///< Behind a closed gate.
    std::optional<std::uint32_t> beside{};  ///< The slot of a process that had work meanwhile.

    // For a request.
    std::uint32_t bursts = 1;
    std::chrono::nanoseconds host{0};             ///< The gaps between them.
    std::chrono::nanoseconds missed_deadline{0};  ///< 0 unless it took longer than that.

    [[nodiscard]] std::chrono::nanoseconds end() const { return start + length; }
    [[nodiscard]] std::chrono::nanoseconds busy() const { return length - host; }
    [[nodiscard]] std::chrono::nanoseconds running_time() const {
        return std::min(gpu_time, busy() - std::min(waited, busy()));
    }
    [[nodiscard]] bool missed() const { return missed_deadline.count() != 0; }
};

/// One burst, or several taken as one.
using Request = Burst;

/// The request with one more burst.
Request joined(Request request, const Burst& next);

/// One kind of request, or all if it is empty.
using Kinds = std::optional<std::uint64_t>;

/// Which requests miss their deadline.
struct MissRule {
    std::chrono::nanoseconds deadline{0};  ///< 0 for none.
    Kinds kind{};                          ///< A relative deadline is known only for the usual kind.

    [[nodiscard]] bool applies_to(const Request& request) const {
        return deadline.count() > 0 && request.kind == kind.value_or(request.kind);
    }
    [[nodiscard]] bool missed(const Request& request) const {
        return applies_to(request) && request.length > deadline;
    }
};

/// The length that `percent` of those bursts kept to which ended at `since` or later; 0 if there are none.
std::chrono::nanoseconds length_percentile(std::span<const Burst> bursts, std::size_t percent,
                                           std::chrono::nanoseconds since);

/// Learns how often a process's requests come, and how long they take.
class TrafficEstimator {
public:
    /// `saved` comes from an earlier run, and stands until this one has measured better.
    explicit TrafficEstimator(const Traffic& saved = {}) : traffic_(saved) {}

    /// `bursts` are the latest requests, oldest first; the last `fresh` of them are new since the previous
    /// call.
    void update(std::span<const Burst> bursts, std::size_t fresh, const Deadline& slo,
                std::chrono::nanoseconds now);

    [[nodiscard]] const Traffic& traffic() const { return traffic_; }
    [[nodiscard]] const MissRule& miss_rule() const { return miss_rule_; }

    /// If the deadline is safe even when time-sliced with `others` processes, how long a request then takes
    /// at most. Such a request need hold nobody.
    [[nodiscard]] std::optional<std::chrono::nanoseconds> safe_without_holding(unsigned others) const;

    /// For how long a burst's first request may wait, so that later ones queue behind it and they all share
    /// two switches. `stopping_time` is how long the others' work may run on behind a closed gate.
    [[nodiscard]] std::chrono::nanoseconds time_to_gather(std::chrono::nanoseconds stopping_time) const;

private:
    /// A kind of burst when undisturbed.
    struct Baseline {
        Kinds kind;
        std::chrono::nanoseconds typical{0};
        std::chrono::nanoseconds fastest{0};
    };

    void learn_latency(std::span<const Burst> bursts, Kinds kind);
    /// `contended` are the lengths of that kind's contended bursts, sorted.
    void learn_switch(const Baseline& baseline, const std::vector<std::chrono::nanoseconds>& contended);
    void forget_switch();
    void learn_gpu_time(std::span<const Burst> bursts, Kinds kind);
    void learn_load(std::span<const Burst> steady);
    void learn_trust(std::span<const Burst> fresh);

    Traffic traffic_;
    MissRule miss_rule_;
    Kinds usual_kind_;
    std::optional<Kinds> switch_kind_;  ///< The kind for which this run has measured the switch.
    std::optional<Burst> heaviest_;     ///< The most GPU time and waits that the usual kind of burst has had.
    std::chrono::nanoseconds long_gpu_time_{0};  ///< That of all but one burst in a hundred.
    std::chrono::nanoseconds long_request_{0};   ///< The same for a single request.
    std::array<Baseline, 16> baselines_{};
    std::size_t baselines_added_ = 0;
};

}  // namespace deft::predictor
