#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

namespace deft::scheduler {

/// The node durations of the graphs that have gates inside, by the handle of the application's executable.
class GraphTimes {
public:
    using Nodes = std::shared_ptr<const std::vector<std::chrono::nanoseconds>>;

    /// Null forgets the graph.
    void set(std::uint64_t graph, Nodes nodes) {
        const std::lock_guard lock(mutex_);
        if (nodes != nullptr) {
            graphs_[graph] = std::move(nodes);
        } else {
            graphs_.erase(graph);
        }
    }

    [[nodiscard]] Nodes find(std::uint64_t graph) const {
        const std::lock_guard lock(mutex_);
        const auto found = graphs_.find(graph);
        return found != graphs_.end() ? found->second : nullptr;
    }

private:
    mutable std::mutex mutex_;
    std::unordered_map<std::uint64_t, Nodes> graphs_;
};

}  // namespace deft::scheduler
