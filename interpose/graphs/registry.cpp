#include "interpose/graphs/registry.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "interpose/graphs/unseen_updates.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/gpus.hpp"

namespace deft::graphs {
namespace {

constinit std::atomic<bool> ever_outranked{false};

/// One of many, so that threads which launch different graphs rarely share a lock.
struct alignas(64) Shard {
    std::mutex mutex;
    std::unordered_map<CUgraphExec, std::shared_ptr<Executable>> executables;
};

Shard& shard_of(CUgraphExec executable) {
    static auto* const shards = new std::array<Shard, 64>();  // Never freed: hooks run after destructors.
    return (*shards)[(predictor::combine(0, reinterpret_cast<std::uintptr_t>(executable)) >> 32U) %
                     shards->size()];
}

/// Returns the one that was there. Null removes it.
std::shared_ptr<Executable> replace(CUgraphExec executable, std::shared_ptr<Executable> next) {
    Shard& shard = shard_of(executable);
    const std::lock_guard lock(shard.mutex);
    auto previous = shard.executables.extract(executable);
    if (next != nullptr) {
        shard.executables.emplace(executable, std::move(next));
    }
    return previous ? std::move(previous.mapped()) : nullptr;
}

std::shared_ptr<Executable> find(CUgraphExec executable) {
    Shard& shard = shard_of(executable);
    const std::lock_guard lock(shard.mutex);
    const auto found = shard.executables.find(executable);
    return found != shard.executables.end() ? found->second : nullptr;
}

/// In relaxed capture mode, since another graph may be being captured.
template <typename Action>
void unless_passing_through(const Action& action) {
    if (!passing_through()) {
        const driver::Scope scope(driver::current_context());
        guarded(action);
    }
}

template <typename Action>
void with_executable(CUgraphExec handle, const Action& action) {
    unless_passing_through([&] {
        if (const auto executable = find(handle)) {
            action(*executable);
        }
    });
}

}  // namespace

void instantiated(CUgraphExec executable, CUgraph graph, unsigned long long flags) {
    unless_passing_through([&] {
        if (!may_miss_updates()) {
            replace(executable, std::make_shared<Executable>(executable, graph, flags));
        }
    });
}

void graph_updated(CUgraphExec executable, CUgraph graph) {
    const bool outranked = std::ranges::any_of(scheduling::gpus(), [](scheduling::Gpu* gpu) {
        return gpu->member().membership().gate().outranked();
    });
    with_executable(executable, [&](Executable& found) { found.graph_updated(graph, outranked); });
}

void node_updated(CUgraphExec executable, CUgraphNode node, const NodeUpdate& update) {
    with_executable(executable, [&](Executable& found) { found.node_updated(node, update); });
}

void node_enabled(CUgraphExec executable, CUgraphNode node, bool enabled) {
    with_executable(executable, [&](Executable& found) { found.node_enabled(node, enabled); });
}

CUresult destroy(CUgraphExec executable, CUresult (*real_destroy)(CUgraphExec)) {
    // Also while Deft passes calls through, since the copies hold the graph's user objects.
    if (!is_scheduled_process()) {
        return real_destroy(executable);
    }
    // Taken out first, since another thread may get the same handle as soon as the driver is done.
    std::shared_ptr<Executable> known;
    guarded([&] { known = replace(executable, nullptr); });
    const CUresult result = real_destroy(executable);
    if (known != nullptr) {
        const driver::Scope scope(driver::current_context());
        if (result != CUDA_SUCCESS) {
            guarded([&] { replace(executable, known); });
        }
        known.reset();
    }
    return result;
}

std::shared_ptr<Executable> find_for_launch(CUgraphExec executable,
                                            const scheduling::Submission& submission) {
    // Relaxed: the application has itself ordered two launches of one executable.
    if (submission.outranked() && !ever_outranked.load(std::memory_order_relaxed)) {
        ever_outranked.store(true, std::memory_order_relaxed);
    }
    if (submission.stream() == nullptr || !ever_outranked.load(std::memory_order_relaxed)) {
        return nullptr;
    }
    std::shared_ptr<Executable> found;
    guarded([&] { found = find(executable); });
    return found;
}

}  // namespace deft::graphs
