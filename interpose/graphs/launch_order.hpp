#pragma once

#include "interpose/graphs/handles.hpp"
#include "interpose/scheduling/context.hpp"

namespace deft::graphs {

/// CUDA runs the launches of one executable one after another, whatever their streams. This keeps that true
/// when some of them go to a gated graph. Use it within a driver::Scope of the stream's context.
class LaunchOrder {
public:
    LaunchOrder() = default;
    ~LaunchOrder() { drop_event_if_dead(); }
    LaunchOrder(const LaunchOrder&) = delete;
    LaunchOrder& operator=(const LaunchOrder&) = delete;

    /// False if the last launch may be running, on a stream that Deft did not note.
    [[nodiscard]] bool knows_last_launch() const { return marked_ && !life_.ended(); }

    void before(CUstream stream, bool to_gated) {
        drop_event_if_dead();
        if (marked_ && (to_gated || diverted_)) {
            check(driver::stream_wait_event(stream, last_launch_.get(), 0));
        }
    }

    /// Without `mark`, the launch went to the application's executable, and nothing is recorded.
    void after(CUstream stream, const scheduling::Context& context, bool to_gated, bool mark) {
        diverted_ = to_gated;
        marked_ = false;
        if (mark) {
            if (last_launch_ == nullptr || life_ != context.life) {
                last_launch_ = create_event(CU_EVENT_DISABLE_TIMING);
                life_ = context.life;
            }
            check(driver::event_record(last_launch_.get(), stream));
            marked_ = true;
        }
    }

private:
    void drop_event_if_dead() {
        if (life_.ended()) {
            abandon(last_launch_);
            marked_ = false;
        }
    }

    Owned<CUevent> last_launch_;
    contexts::Life life_;
    bool marked_ = false;
    bool diverted_ = false;
};

}  // namespace deft::graphs
