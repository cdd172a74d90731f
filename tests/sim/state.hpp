// The objects behind the driver's handles. All of them are guarded by Driver::mutex.
// They are never freed, so that the use of a destroyed one is always caught.
#pragma once

#include <cuda.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "tests/sim/machine.hpp"
#include "tests/sim/time_slicer.hpp"

namespace deft::sim {

class Backing;
class Engine;
struct Capture;
struct Stream;

/// What a stream or a graph node does.
struct Work {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;  ///< Only kernels need the GPU's time slice.
    Clock::duration duration{0};
    std::function<bool()> until{};          ///< Polled; the work lasts until it is true.
    std::function<void()> effect{};         ///< Applied when the work ends.
    std::function<void()> host_function{};  ///< Called on a thread of its own, without the lock.
    bool writes_word = false;
    bool timestamps = false;  ///< An event with timing.
};

struct Operation {
    Work work;
    std::vector<std::shared_ptr<Operation>> after;
    Time start;  ///< The earliest start known so far.
    Time end{};
    bool waited = false;
    bool awaited = false;
    bool done = false;
};
using OperationPtr = std::shared_ptr<Operation>;

struct Thread {
    std::vector<struct Context*> contexts;
    CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    const char* call = "";
    bool per_thread_call = false;
    bool in_host_function = false;
};

inline constexpr std::size_t default_stack_limit = 1024;

struct Context {
    int device = 0;
    bool alive = false;
    int generation = 0;  ///< A primary context keeps its handle across a reset, but not its objects.
    int references = 0;
    unsigned flags = 0;
    std::size_t stack_limit = default_stack_limit;
    std::map<const Thread*, Stream*> default_streams{};  ///< The legacy stream is under null.
    unsigned long long id = 0;                           ///< Another in each life.
    bool ending = false;
    Context* primary = nullptr;  ///< Of a green context.
    std::uint64_t spins = 0;     ///< Launches of `spin`.
};

/// An object that dies with its context.
struct Owned {
    Owned();  ///< Belongs to the calling thread's context.

    Context* context;
    int generation;
    bool destroyed = false;
};

/// The captured nodes, by index, on which the next node will depend.
using Frontier = std::set<std::size_t>;

struct Stream : Owned {
    enum class Kind : std::uint8_t { legacy, blocking, non_blocking };

    Kind kind = Kind::blocking;
    std::deque<OperationPtr> queue;
    Capture* capture = nullptr;
    Frontier frontier;
};

struct Graph;

struct Edge {
    std::size_t from;
    CUgraphEdgeData data{};
};

struct Node {
    CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
    std::function<void(Stream&)> run{};  ///< Submits its work.
    std::vector<Edge> parents{};
    Graph* child = nullptr;
    const Node* origin = nullptr;  ///< What it is a copy of.
    bool enabled = true;
    std::shared_ptr<CUDA_MEM_ALLOC_NODE_PARAMS> allocation{};
};

struct Graph {
    std::deque<Node> nodes;
    OperationPtr last_launch;
    bool destroyed = false;
};

struct Capture {
    CUstreamCaptureMode mode;
    const Thread* thread;
    std::vector<Stream*> streams;  ///< The first is where the capture began.
    Graph graph{};
    bool invalid = false;
    bool ended = false;
};

struct Allocation {
    enum class Kind : std::uint8_t { device, pinned, registered };

    Kind kind;
    std::size_t size;
    Context* context;
    std::shared_ptr<Backing> backing{};
    bool is_virtual = false;  ///< Mappings side by side that work can reach.
};

struct Device {
    Context primary;
    Part part;
    Engine* engine = nullptr;
};

enum class Phase : std::uint8_t { loaded, ready, forked };

struct Driver {
    // Read from CUDA's own variables at cuInit.
    std::size_t queue_depth = 1024;  ///< A host that runs this far ahead of a stream blocks.
    std::size_t work_queues = 8;
    std::atomic<Phase> phase = Phase::loaded;
    std::mutex mutex;
    std::condition_variable_any progress;
    CUprocessState process_state = CU_PROCESS_STATE_RUNNING;
    std::deque<Device> devices;
    std::vector<Capture*> captures;
    std::map<CUdeviceptr, Allocation> memory;
    std::set<const void*> live_objects;  ///< The streams, events and graphs that were made and not destroyed.
};

/// The SIMCUDA_* variables.
struct Settings {
    std::string dir;
    int version;
    bool no_memops;
    bool no_host_register;
    bool instant;
    bool mps;
    bool reenter_dlsym;
    int slow_device;
    std::chrono::microseconds launch_time;  ///< On `slow_device`.
    std::chrono::microseconds allocation_time;
    std::chrono::microseconds event_delay;
    bool strict_unpin;
};

struct Failure {
    CUresult result;
};

const Settings& settings();
Driver& driver();
Thread& this_thread();

/// Ends the current call with an error.
[[noreturn]] void fail(CUresult result);

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
    if (!condition) {
        fail(otherwise);
    }
}

/// Aborts, for mistakes after which the real driver's behaviour is undefined.
[[noreturn]] void die(const char* reason);

Device& device_at(CUdevice ordinal);
/// A null handle means the calling thread's context.
Context& context_of(CUcontext handle = nullptr);
Engine& engine_of(const Context& context);
void check_alive(const Owned* object);

template <typename Object, typename Handle>
Object& object_of(Handle handle) {
    auto* const object = reinterpret_cast<Object*>(handle);
    check_alive(object);
    return *object;
}

template <typename Handle, typename Object>
void hand_out(Handle* handle, Object* object) {
    *handle = reinterpret_cast<Handle>(object);
}

}  // namespace deft::sim
