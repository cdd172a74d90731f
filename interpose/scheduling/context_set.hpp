#pragma once

#include <list>
#include <mutex>

#include "interpose/scheduling/context.hpp"

namespace deft::scheduling {

/// What Deft keeps for each of one GPU's contexts. The registry in interpose/runtime/ says which there are.
class ContextSet {
public:
    explicit ContextSet(Gpu& gpu) : gpu_(gpu) {}

    /// Makes a context ready for scheduling, unless another thread has begun to. Null if it has ended.
    Context* adopt(const contexts::Context& known);

    /// For a green context, whose streams and events would outlive it.
    void destroy_handles_in(const contexts::Life& life);
    /// Call only while the context is about to end, which takes its timings with it.
    void collect_timings_in(const contexts::Life& life);
    void forget(const contexts::Life& life);

    /// It does not wait for the lock.
    void collect_timings();

    /// False if some context cannot be reached just now.
    bool abandon_gates();

private:
    Context* find(const contexts::Life& life);

    Gpu& gpu_;
    std::mutex mutex_;  ///< Taken before the streams' lock.
    std::list<Context> contexts_;
};

}  // namespace deft::scheduling
