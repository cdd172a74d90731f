// Takes the process into the driver's checkpoint and out again. Helper threads do both, while the
// application's threads only watch atomic words. So a signal, a cancellation or an exit in one of those never
// meets a lock.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "interpose/parking/exit_watch.hpp"
#include "interpose/parking/room.hpp"
#include "interpose/runtime/call_counter.hpp"

namespace deft::parking {

class Checkpoint {
public:
    // For the parker's thread. A std::runtime_error from either says why the process can never park.

    [[nodiscard]] bool is_resident() const { return state_.load() == State::resident; }

    /// While resident. False if the host has no room now.
    bool prepare(const std::vector<CUdevice>& devices) { return room_.check_before_parking(devices); }

    /// After prepare(). Does nothing if a call has begun since `quiet`. Later calls go to `wake`.
    void make(runtime::CallCount quiet, runtime::Wake wake);

    /// The body of the thread that restores the process whenever a call asks for that.
    [[noreturn]] void serve_restores();

    /// For a call that found the process parked. Returns once it is resident, or with the call's error.
    CUresult wait_until_resident(runtime::WithoutRoom without_room);

    /// The driver is about to shut down, and must not meet a checkpoint or restore that is under way.
    void stop_for_good();

private:
    /// The parker's thread leads from `resident` to `parked`, and the restoring thread leads back. Whichever
    /// has the lead is the one that may use `room_`.
    enum class State : std::uint8_t { resident, in_driver, measuring, parked };

    bool enter_driver(State from);
    void become_resident();
    void unlock();
    void lose_process(CUresult error);
    void ask_for_restore(Guess guess);
    bool gives_up(runtime::WithoutRoom without_room, bool interrupted);
    static Guess guess_for(runtime::WithoutRoom without_room, bool exiting);
    bool try_restore(Guess guess);
    [[nodiscard]] bool look_has_stalled() const;
    [[nodiscard]] bool was_interrupted() const;

    Room room_;
    ExitWatch exit_watch_;
    std::atomic<State> state_{State::resident};
    std::atomic<std::uint32_t> requests_{0};  ///< A futex, with a bit for each Guess that was asked for.
    std::atomic<CUresult> lasting_error_{CUDA_SUCCESS};  ///< Once set, no checkpoint or restore begins.
    std::atomic<std::chrono::nanoseconds> found_no_room_at_{};
    std::atomic<std::chrono::nanoseconds> interrupted_at_{};
    /// Since when another program is being asked about the GPUs' memory, or 0.
    std::atomic<std::chrono::nanoseconds> looking_since_{};
};

}  // namespace deft::parking
