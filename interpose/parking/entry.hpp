// The door to the driver in a process that may park. A checkpointed driver blocks some calls and crashes in
// others, so every call is counted here, and none passes while the door is shut.
#pragma once

#include <atomic>
#include <cstdint>

#include "interpose/driver/cuda.hpp"
#include "interpose/parking/obstacles.hpp"

namespace deft::parking {

enum class Watch : std::uint8_t { undecided, on, off };

/// Decided before the first driver function is handed out or called. Once off, it stays off.
/// Relaxed: a thread that misses the change only counts a call more.
inline constinit std::atomic<Watch> watch{Watch::undecided};

/// Decides, if that is still to do.
bool watching();

/// Spans one of the application's calls.
class Entry {
public:
    /// Restores a parked process first. After a call with an `obstacle`, the process stays resident.
    explicit Entry(Obstacle obstacle) {
        if (watch.load(std::memory_order_relaxed) != Watch::off) [[unlikely]] {
            enter(obstacle);
        }
    }
    ~Entry() {
        if (counted_) [[unlikely]] {
            leave();
        }
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;

    /// If this is an error, the call must return it without reaching the driver.
    [[nodiscard]] CUresult refusal() const { return refusal_; }

private:
    void enter(Obstacle obstacle);
    static void leave();

    bool counted_ = false;
    CUresult refusal_ = CUDA_SUCCESS;
};

/// Spans calls that Deft makes outside a hook, which are not worth a restore.
class Visit {
public:
    Visit();
    ~Visit();
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;

    [[nodiscard]] bool admitted() const { return admitted_; }

private:
    bool counted_;
    bool admitted_;
};

/// The calls so far. No two are equal if a call began in between.
struct Traffic {
    std::uint64_t word = 0;

    [[nodiscard]] bool has_open_call() const;
    bool operator==(const Traffic&) const = default;
};

Traffic traffic();

/// The first that a call brought, or null. Read it after traffic().
Obstacle obstacle_met();

/// False if a call has begun since `quiet`.
bool shut_door(Traffic quiet);
void open_door();

}  // namespace deft::parking
