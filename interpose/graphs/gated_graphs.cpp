#include "interpose/graphs/gated_graphs.hpp"

#include <numeric>
#include <utility>

#include "shm/file/clock.hpp"

namespace deft::graphs {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr unsigned timings_wanted = 3;
// A graph that is updated as a whole may do other work now.
constexpr nanoseconds time_again_after = 30s;
// Building a gated graph takes the host about 10 µs a node, which may be at most this part of its time.
constexpr int rest_factor = 50;

}  // namespace

GatedGraphs::~GatedGraphs() {
    context_.gpu.member().profiler().graphs().set(key_, nullptr);
    if (context_ended()) {
        abandon(timed_done_);
        for (GatedGraph* gated : {timed_.get(), spaced_.get(), retired_.get()}) {
            if (gated != nullptr) {
                gated->abandon();
            }
        }
    }
}

const GatedGraph* GatedGraphs::choose(const Source& source) {
    if (timing_ && driver::event_query(timed_done_.get()) != CUDA_ERROR_NOT_READY) {
        collect_times(source);
    }
    if (!timing_ && timings_ < timings_wanted && context_.sampler.enabled()) {
        if (timed_ == nullptr) {
            timed_done_ = create_event(CU_EVENT_DEFAULT);
            auto gates = predictor::place_gates(source.shape, durations_, context_.gpu.member().spacing());
            timed_ =
                std::make_unique<GatedGraph>(source, context_.handle, addresses_, std::move(gates), true);
        }
        return timed_.get();
    }
    if (!has_plan_) {
        respace(source);
    }
    return spaced_.get();
}

void GatedGraphs::launched(const Source& source, const GatedGraph* gated, CUstream stream) {
    retired_.reset();
    if (gated != nullptr && gated == timed_.get()) {
        check(driver::event_record(timed_done_.get(), stream));
        timing_ = true;
        return;
    }
    if (timings_ >= timings_wanted) {
        timed_.reset();
    }
    if (spaced_for_ != context_.gpu.member().spacing() && shm::now() >= respace_after_) {
        respace(source);
    }
}

void GatedGraphs::collect_times(const Source& source) {
    if (timings_++ == 0) {
        durations_.clear();
    }
    timing_ = false;
    timed_at_ = shm::now();
    predictor::learn_durations(source.shape, timed_->timing(timed_done_.get()), timed_->gates(), durations_);
    spaced_for_.reset();
    auto nodes = std::make_shared<std::vector<nanoseconds>>(predictor::as_sequence(source.shape, durations_));
    duration_ = std::accumulate(nodes->begin(), nodes->end(), 0ns);
    context_.gpu.member().profiler().graphs().set(key_, std::move(nodes));
}

void GatedGraphs::respace(const Source& source) {
    const nanoseconds start = shm::now();
    const Spacing spacing = context_.gpu.member().spacing();
    auto gates = predictor::place_gates(source.shape, durations_, spacing);
    if (spaced_ == nullptr || spaced_->gates() != gates) {
        auto next = gates.empty() ? nullptr
                                  : std::make_unique<GatedGraph>(source, context_.handle, addresses_,
                                                                 std::move(gates), false);
        retired_ = std::exchange(spaced_, std::move(next));
    }
    has_plan_ = true;
    spaced_for_ = spacing;
    respace_after_ = start + rest_factor * (shm::now() - start);
}

void GatedGraphs::source_replaced(const Source& source, bool same_shape) {
    retired_.reset();
    drop_unless([&](GatedGraph& gated) { return same_shape && gated.update(source); });
    if (!same_shape) {
        durations_.clear();
        has_plan_ = false;
    }
    if (!same_shape || shm::now() - timed_at_ > time_again_after) {
        timings_ = 0;
    }
}

}  // namespace deft::graphs
