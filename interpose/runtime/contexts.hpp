// The registry of the process's CUDA contexts. The hooks make every call that begins or ends a context
// through it, and it tells its listeners. It keeps working after a fault, since the memory cap relies on it.
// Its lock is never held during a call to the driver or to a listener, and is not taken once the process
// has begun to exit.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "interpose/driver/cuda.hpp"

namespace deft::contexts {

/// Whether a call that may end a context is under way.
enum class Outlook : std::uint8_t {
    safe,
    may_end,  ///< Others seem to hold references, so the call should return at once and change nothing.
    will_end  ///< Unless the call fails, or the application holds a reference that Deft has not seen.
};

/// The part of the registry that is read without its lock. It is never freed, and serves a later context.
struct LifeState {
    std::atomic<std::uint64_t> serial{0};  ///< Of the context that it serves, or 0.
    std::atomic<Outlook> outlook{Outlook::safe};
    std::atomic<unsigned> brief_uses{0};
    std::atomic<unsigned> waiting_uses{0};
};

/// Tells whether a context has ended, and with it all handles that were made in it. Unlike a handle, it never
/// stands for a later context. An empty one never ends.
class Life {
public:
    Life() = default;
    explicit Life(LifeState& state) : state_(&state), serial_(state.serial.load()) {}

    [[nodiscard]] bool ended() const;
    /// Unique in the process, and not 0.
    [[nodiscard]] std::uint64_t serial() const { return serial_; }
    bool operator==(const Life&) const = default;

private:
    friend class Use;

    LifeState* state_ = nullptr;
    std::uint64_t serial_ = 0;
};

/// Surrounds Deft's own calls in a context that the application may end on another thread. It is false if
/// they must not be made. While it is true, the call that would end the context waits. It takes no lock.
class Use {
public:
    enum class Length : std::uint8_t {
        brief,    ///< Refused at Outlook::may_end too.
        may_wait  ///< For the context's kernels. Only an end that waits for them anyway waits for this.
    };

    explicit Use(const Life& life, Length length = Length::brief);
    ~Use();
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;

    explicit operator bool() const { return admitted_; }

private:
    std::atomic<unsigned>* count_ = nullptr;
    bool admitted_ = false;
};

enum class Kind : std::uint8_t {
    primary,  ///< Also one whose beginning Deft did not see, which is taken to end with the primary one.
    created,
    green  ///< It ends with the primary context at the latest. What is made in it does not end with it.
};

struct Context {
    CUcontext handle = nullptr;
    CUdevice device = 0;
    Kind kind = Kind::primary;
    /// It had no work when it was first announced, so a call that waits for its kernels returned at once.
    bool began_empty = false;
    Life life{};
    /// The serial of the context with which its memory and modules end: a green context's primary one.
    std::uint64_t owner = 0;
};

/// A listener may hear the same news more than once, also on several threads at a time, since no thread waits
/// for another to tell it. An exception counts as a fault of Deft's. Any member may be null.
struct Listener {
    using Callback = void (*)(const Context&);

    /// Before the application gets the context, on each thread that gets it.
    Callback begins = nullptr;
    /// At Outlook::will_end, before the driver's call. The context still works, and has no Use.
    Callback about_to_end = nullptr;
    /// It has outlived such a call after all.
    Callback survived = nullptr;
    /// Before the application gets a context with the same handle. Its handles must not be used.
    Callback ended = nullptr;
};

/// In the order in which they are told. Each preloaded library defines its own.
std::span<const Listener> listeners();

/// Empty if the registry does not know the handle. Makes no CUDA call, so the context may have ended.
std::optional<Context> known(CUcontext handle);

/// Oldest first. Makes no CUDA call. May throw std::bad_alloc.
std::vector<Context> all_live();

/// For a live context, which begins now if it is not known. Empty if the driver rejects it, with
/// DEFT_MODE=off, and at exit. May throw std::bad_alloc.
std::optional<Context> find(CUcontext handle);

/// True from the first context on with DEFT_MODE=off, in any child of a process that has had a context, and
/// once the process has begun to exit. Another thread may then hold any lock for good, so the listeners take
/// none.
bool closed();

/// For an exit that has interrupted a hook. Its thread's calls then go unseen, and may end any context.
void close_for_interrupted_hook();

// Each makes the application's call, and returns its result. None throws.
CUresult create(const DriverCall& call, const CUcontext* handle, CUdevice device);
CUresult destroy(const DriverCall& call, CUcontext handle);
CUresult detach(const DriverCall& call, CUcontext handle);
CUresult retain_primary(const DriverCall& call, const CUcontext* handle, CUdevice device);
CUresult release_primary(const DriverCall& call, CUdevice device);
CUresult reset_primary(const DriverCall& call, CUdevice device);
CUresult create_green(const DriverCall& call, const CUgreenCtx* green, CUdevice device);
CUresult destroy_green(const DriverCall& call, CUgreenCtx green);

}  // namespace deft::contexts
