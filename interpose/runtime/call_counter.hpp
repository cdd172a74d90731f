// Counts the driver calls of a process that may park or swap. A checkpointed driver blocks some calls and
// crashes in others, so the parker blocks all calls before a checkpoint, which it can do only while none is
// open. The swapper stops the application's new calls at any moment, and then waits for the open ones.
#pragma once

#include <atomic>
#include <cstdint>

#include "interpose/driver/cuda.hpp"

namespace deft::runtime {

enum class Counting : std::uint8_t { undecided, on, off };

/// Decided before the first driver function is handed out or called. Once off, it stays off.
/// Relaxed: a thread that misses the change only counts one call more.
inline constinit std::atomic<Counting> call_counting{Counting::undecided};

/// Whether DEFT_PARK_AFTER or DEFT_SWAP is set, so that calls are counted. Decides, if that is still to do.
bool counts_calls();

/// Whether the process parks by checkpoints. One with DEFT_SWAP moves its memory itself.
bool makes_checkpoints();

/// Why a process must never park, as a string literal. Null if nothing is in the way.
using Obstacle = const char*;

/// What a call does if the process is parked, and its GPU has no room to restore it.
enum class WithoutRoom : std::uint8_t {
    wait,         ///< Until there is room, Ctrl-C is pressed, or the process exits.
    wait_always,  ///< The same, for a caller that cannot report an error and so ignores Ctrl-C.
    give_up,
};
// The last two are for steps that touch no device memory, so a process that is only swapped lets them pass.

/// Spans one of the application's calls, and first wakes the process if it is parked.
class WakingCall {
public:
    /// After a call with an `obstacle`, the process never parks again.
    explicit WakingCall(Obstacle obstacle = nullptr, WithoutRoom without_room = WithoutRoom::wait) {
        if (call_counting.load(std::memory_order_relaxed) != Counting::off) [[unlikely]] {
            begin(obstacle, without_room);
        }
    }
    ~WakingCall() {
        if (counted_) [[unlikely]] {
            end();
        }
    }
    WakingCall(const WakingCall&) = delete;
    WakingCall& operator=(const WakingCall&) = delete;

    /// If this is an error, the process is still parked, and the call must return it in place of going on.
    [[nodiscard]] CUresult refusal() const { return refusal_; }

private:
    void begin(Obstacle obstacle, WithoutRoom without_room);
    static void end();

    bool counted_ = false;
    CUresult refusal_ = CUDA_SUCCESS;
};

/// Spans calls that Deft makes outside a hook. They are not worth a restore, so skip them unless allowed().
class OptionalCall {
public:
    OptionalCall();
    ~OptionalCall();
    OptionalCall(const OptionalCall&) = delete;
    OptionalCall& operator=(const OptionalCall&) = delete;

    [[nodiscard]] bool allowed() const { return allowed_; }

private:
    bool counted_;
    bool allowed_;
};

/// A reading of the counter. Two readings differ if a call began between them.
struct CallCount {
    std::uint64_t word = 0;

    [[nodiscard]] bool has_open_call() const;
    bool operator==(const CallCount&) const = default;
};

CallCount call_count();

/// The first obstacle that a call brought, or null. Read it after call_count().
Obstacle first_obstacle();

/// For a driver function that the application can call unseen. It is an obstacle to swapping too.
void note_bypass(Obstacle bypass);
Obstacle first_bypass();

/// Returns once the process is resident, or with the error that the call must give. Does not throw.
using Wake = CUresult (*)(WithoutRoom);

/// Sends each new WakingCall to `wake`. False, with no effect, if a call has begun since `quiet`.
bool block_calls(CallCount quiet, Wake wake);
void unblock_calls();

/// Returns once calls are no longer stopped, or with the error that the call must give. Does not throw.
using SitOut = CUresult (*)();

void send_stopped_calls_to(SitOut sit_out);

/// Makes each new WakingCall wait, and it does not count as open meanwhile. An OptionalCall goes on.
void stop_calls();
void resume_calls();
bool calls_are_stopped();

/// For an open call that is between two driver calls, and holds no lock: waits as a new one would.
CUresult sit_out_stop();

}  // namespace deft::runtime
