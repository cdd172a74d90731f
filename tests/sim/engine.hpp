// Runs one process's streams on one simulated GPU.
#pragma once

#include "tests/sim/state.hpp"

namespace deft::sim {

/// Kernels of different streams overlap freely, but advance only during the process's time slices.
/// An operation starts when its predecessor was due to end, not when the engine's thread woke, so
/// oversleeping does not add up. Every method needs the driver's lock.
class Engine {
public:
    explicit Engine(int device);

    OperationPtr enqueue(Stream& stream, Work work, std::vector<OperationPtr> after);
    /// The last unfinished operation of each of the context's streams that `wanted` accepts.
    std::vector<OperationPtr> tails(const Context& context,
                                    const std::function<bool(const Stream&)>& wanted) const;
    [[nodiscard]] bool idle() const { return busy_.empty(); }

private:
    [[noreturn]] void run();
    void advance_streams();
    bool try_finish(Operation& operation);
    bool poll(Operation& operation);
    void start_host_function(Operation& operation);
    bool share_gpu();

    TimeSlicer slicer_;
    std::vector<Stream*> busy_;
    std::optional<Time> running_since_;  ///< Set while the process holds the GPU.
    std::vector<Operation*> kernels_;    ///< Those that are running or ready to.
    Time now_;
    Time wake_;
};

/// Blocks, with the driver's lock released, until all the operations have finished.
void wait_for(const std::vector<OperationPtr>& operations);

/// Sleeps with the driver's lock released, since a slow call does not stop a GPU.
void take_host_time(Clock::duration time);

}  // namespace deft::sim
