#include "tests/unit/brute_force.hpp"

#include <algorithm>
#include <deque>

#include "predictor/point_spacer.hpp"

namespace deft::predictor::brute_force {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr nanoseconds query_time = 1500ns;

class Machine {
public:
    Machine(const Workload& workload, const PointPolicy* policy, std::size_t rounds)
        : launches_(&workload.launches), policy_(policy), count_(rounds * workload.launches.size()) {}

    Outcome run(nanoseconds request, const std::vector<nanoseconds>& arrivals) {
        auto arrival = arrivals.begin();
        while (submitted_ < count_ || !queue_.empty()) {
            for (; arrival != arrivals.end() && *arrival <= now_; ++arrival) {
                urgent_left_ += request;
            }
            while (submitted_ < count_ && now_ >= host_free_ && step_host()) {
            }
            nanoseconds next = host_free_ > now_ ? host_free_ : nanoseconds::max();
            run_gpu_until(arrival == arrivals.end() ? next : std::min(next, *arrival));
        }
        outcome_.total = now_;
        return outcome_;
    }

private:
    enum class Step : std::uint8_t { prepare, decide, drain, launch };

    struct Command {
        bool gate;
        nanoseconds left;
        nanoseconds submitted{0};
    };

    /// In sync mode a closed gate stops the host at any launch, not only at a point.
    [[nodiscard]] bool holds_host() const { return policy_ != nullptr && policy_->kind == PointKind::sync; }

    /// False if the host has to wait for the GPU.
    bool step_host() {
        const Launch& launch = (*launches_)[submitted_ % launches_->size()];
        switch (step_) {
            case Step::prepare:
                if (launch.after_wait) {
                    if (!queue_.empty()) {
                        return false;
                    }
                    spacer_.restart();
                }
                host_free_ = now_ + launch.host_time;
                step_ = Step::decide;
                break;
            case Step::decide:
                step_ = Step::launch;
                if (policy_ != nullptr &&
                    spacer_.point_before(policy_->spacing, launch.gpu_time, launch.graph)) {
                    place_point();
                }
                break;
            case Step::drain:
                if (!queue_.empty() || urgent_left_ > 0ns) {
                    return false;
                }
                host_free_ = last_completion_ + policy_->costs.sync;
                step_ = Step::launch;
                break;
            case Step::launch:
                if (holds_host() && urgent_left_ > 0ns) {
                    return false;
                }
                queue_.push_back({false, launch.gpu_time, now_});
                ++submitted_;
                outcome_.peak_queue_depth =
                    std::max(outcome_.peak_queue_depth, submitted_ - outcome_.executions.size());
                step_ = Step::prepare;
                break;
        }
        return true;
    }

    void place_point() {
        ++outcome_.points;
        if (policy_->kind == PointKind::gate) {
            queue_.push_back({true, policy_->costs.gate_gpu});
            host_free_ = now_ + policy_->costs.gate_host;
        } else {
            host_free_ = now_ + query_time;
            step_ = Step::drain;
        }
    }

    /// Moves the clock to `limit`, or to the end of what the GPU is doing if that comes first.
    void run_gpu_until(nanoseconds limit) {
        const bool stoppable = queue_.empty() || queue_.front().gate;
        urgent_runs_ = urgent_left_ > 0ns && (urgent_runs_ || stoppable);
        if (!urgent_runs_ && queue_.empty()) {
            now_ = limit;
            return;
        }
        nanoseconds& left = urgent_runs_ ? urgent_left_ : queue_.front().left;
        const nanoseconds step = std::min(left, limit - now_);
        left -= step;
        now_ += step;
        if (left > 0ns) {
            return;
        }
        if (!urgent_runs_) {
            complete_command();
        }
        urgent_runs_ = false;
    }

    void complete_command() {
        if (!queue_.front().gate) {
            const Launch& launch = (*launches_)[outcome_.executions.size() % launches_->size()];
            outcome_.executions.push_back({queue_.front().submitted, now_ - launch.gpu_time, now_});
        }
        queue_.pop_front();
        last_completion_ = now_;
    }

    const std::vector<Launch>* launches_;
    const PointPolicy* policy_;
    std::size_t count_;
    PointSpacer spacer_;
    nanoseconds now_{0};

    Step step_ = Step::prepare;
    std::size_t submitted_ = 0;
    nanoseconds host_free_{0};

    std::deque<Command> queue_;
    nanoseconds last_completion_{0};
    nanoseconds urgent_left_{0};
    bool urgent_runs_ = false;
    Outcome outcome_;
};

/// How long the GPU stays busy from `arrival` on. A point of either kind leaves a gap between two kernels.
nanoseconds work_ahead(const std::vector<Execution>& executions, nanoseconds arrival, bool host_stops) {
    const Execution* last = executions.data() + executions.size();
    const Execution* next = std::partition_point(
        executions.data(), last, [arrival](const Execution& each) { return each.end <= arrival; });
    nanoseconds until = arrival;
    for (; next != last && next->start <= until && (!host_stops || next->submitted <= arrival); ++next) {
        until = next->end;
    }
    return until - arrival;
}

/// Plays the driver's round robin until the request is done, and gives the time that went to the other.
nanoseconds take_turns(nanoseconds work, nanoseconds request, nanoseconds first_slice) {
    nanoseconds waited{0};
    for (nanoseconds slice = first_slice; request > 0ns; slice = time_slice) {
        waited += std::min(work - waited, slice);
        request -= time_slice;
    }
    return waited;
}

}  // namespace

Outcome run(const Workload& workload, const PointPolicy* policy, std::size_t rounds, const Traffic& rival,
            const std::vector<nanoseconds>& arrivals) {
    return Machine(workload, policy, rounds).run(rival.latency + 2 * rival.switch_cost, arrivals);
}

std::vector<double> sample_waits(const Outcome& outcome, nanoseconds request, std::size_t samples, Dice& dice,
                                 bool host_stops) {
    std::vector<double> waits;
    const double stratum = in_us(outcome.total) / static_cast<double>(samples);
    for (std::size_t i = 0; i < samples; ++i) {
        // One arrival in each equal part of the run needs far fewer samples than free draws do.
        const nanoseconds arrival = from_us(stratum * (static_cast<double>(i) + dice.between(0, 1)));
        const nanoseconds rest_of_slice = from_us(dice.between(0, in_us(time_slice)));
        waits.push_back(
            in_us(take_turns(work_ahead(outcome.executions, arrival, host_stops), request, rest_of_slice)));
    }
    std::sort(waits.data(), waits.data() + waits.size());
    return waits;
}

}  // namespace deft::predictor::brute_force
