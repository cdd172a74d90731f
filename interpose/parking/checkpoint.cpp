#include "interpose/parking/checkpoint.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <thread>

#include "interpose/driver/api.hpp"
#include "interpose/memory/presence.hpp"
#include "interpose/parking/host_memory.hpp"
#include "interpose/parking/interruptible_sleep.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/futex.hpp"

namespace deft::parking {
namespace {

using namespace std::chrono_literals;
using runtime::WithoutRoom;
using std::chrono::nanoseconds;

/// A lack of room and Ctrl-C each count for this long, since a program that cleans up makes many calls in a
/// row.
bool is_recent(const std::atomic<nanoseconds>& moment) {
    const nanoseconds then = moment.load();
    return then != 0ns && shm::now() - then < 1s;
}

[[noreturn]] void throw_refusal(CUresult result) {
    throw std::runtime_error(
        result == CUDA_ERROR_NOT_FOUND
            ? "the driver is too old to make checkpoints; they need R570"
            : fmt::format("the driver refuses a checkpoint ({})", driver::describe(result)));
}

}  // namespace

/// stop_for_good() takes the two steps in the other order, so at least one of the threads sees the other.
bool Checkpoint::enter_driver(State from) {
    state_.store(State::in_driver);
    if (lasting_error_.load() != CUDA_SUCCESS) {
        state_.store(from);
        return false;
    }
    return true;
}

void Checkpoint::become_resident() {
    memory::note_resident();
    runtime::unblock_calls();
    state_.store(State::resident);
}

void Checkpoint::make(runtime::CallCount quiet, runtime::Wake wake) {
    if (!enter_driver(State::resident)) {
        return;
    }
    requests_.store(0);
    found_no_room_at_.store(0ns);
    if (!runtime::block_calls(quiet, wake)) {
        state_.store(State::resident);
        return;
    }
    // The lock waits for work that Deft does not see, such as host functions, which may wait for a call.
    CUcheckpointLockArgs patience{};
    patience.timeoutMs = 250;
    if (const CUresult result = driver::process_lock(::getpid(), &patience); result != CUDA_SUCCESS) {
        become_resident();
        if (result != CUDA_ERROR_NOT_READY && result != CUDA_ERROR_TIMEOUT) {
            throw_refusal(result);
        }
        return;
    }
    memory::note_leaving();
    const std::uint64_t resident_before = resident_host_memory();
    const bool needed_again = runtime::call_count().has_open_call();
    const CUresult result = needed_again ? CUDA_SUCCESS : driver::process_checkpoint(::getpid(), nullptr);
    if (needed_again || result != CUDA_SUCCESS) {
        unlock();
        if (result != CUDA_SUCCESS) {
            throw_refusal(result);
        }
        return;
    }
    exit_watch_.renew();
    state_.store(State::measuring);
    looking_since_.store(shm::now());
    room_.measure_need(std::max(resident_host_memory(), resident_before) - resident_before);
    looking_since_.store(0ns);
    state_.store(State::parked);
}

void Checkpoint::unlock() {
    if (const CUresult result = driver::process_unlock(::getpid(), nullptr); result != CUDA_SUCCESS) {
        lose_process(result);
    } else {
        become_resident();
    }
}

void Checkpoint::lose_process(CUresult error) {
    log(LogLevel::error,
        "the driver cannot restore this parked process ({}), so its CUDA calls fail; restart it",
        driver::describe(error));
    lasting_error_.store(error);
    state_.store(State::parked);
}

/// False if there is no room.
bool Checkpoint::try_restore(Guess guess) {
    looking_since_.store(shm::now());
    const bool has_room = room_.claim(guess);
    looking_since_.store(0ns);
    if (!has_room) {
        return false;
    }
    if (!enter_driver(State::parked)) {
        room_.withdraw_claim();
        return true;
    }
    const CUresult result = driver::process_restore(::getpid(), nullptr);
    if (result == CUDA_SUCCESS) {
        room_.mark_restored();
        unlock();
        return true;
    }
    room_.withdraw_claim();
    if (result ==
        CUDA_ERROR_OUT_OF_MEMORY) {  // Someone took the room meanwhile, which a later driver may survive.
        state_.store(State::parked);
        return false;
    }
    lose_process(result);
    return true;
}

void Checkpoint::serve_restores() {
    for (;;) {
        // A request that comes too early is dropped, since each waiting call repeats its own.
        const std::uint32_t requests = requests_.exchange(0);
        if (requests == 0 || state_.load() != State::parked || lasting_error_.load() != CUDA_SUCCESS) {
            shm::futex_wait(requests_, 0, 1h);
        } else if (!try_restore(static_cast<Guess>(std::bit_width(requests) - 1))) {
            found_no_room_at_.store(shm::now());
            // Uneven, so that two processes which wait for room stop getting in each other's way.
            std::this_thread::sleep_for(200ms + shm::now() % 1ms * 200);
            requests_.store(0);  // Those who have stopped waiting need no restore.
        }
    }
}

void Checkpoint::ask_for_restore(Guess guess) {
    if (requests_.fetch_or(1U << static_cast<unsigned>(guess)) == 0) {
        shm::futex_wake_all(requests_);
    }
}

/// A look that ends in the usual time is waited for even after Ctrl-C, since the program's handler may want
/// to save its work from the GPU.
bool Checkpoint::look_has_stalled() const {
    const nanoseconds since = looking_since_.load();
    return since != 0ns && shm::now() - since > 2s;
}

/// Ctrl-C counts for the rest of the look in which it came, so that the exit does not wait for that either.
bool Checkpoint::was_interrupted() const {
    const nanoseconds since = looking_since_.load();
    return is_recent(interrupted_at_) || (since != 0ns && interrupted_at_.load() >= since);
}

bool Checkpoint::gives_up(WithoutRoom without_room, bool interrupted) {
    const bool stops =
        without_room == WithoutRoom::give_up || (without_room == WithoutRoom::wait && interrupted);
    if (stops && interrupted && look_has_stalled()) {
        interrupted_at_.store(shm::now());  // It may have come just before this look.
    }
    return stops;
}

Guess Checkpoint::guess_for(WithoutRoom without_room, bool exiting) {
    if (without_room == WithoutRoom::give_up) {
        return Guess::never;
    }
    return exiting ? Guess::at_once : Guess::as_last_resort;
}

CUresult Checkpoint::wait_until_resident(WithoutRoom without_room) {
    const NotCancelled not_cancelled;
    bool interrupted = false;
    std::optional<bool> called_from_exit;
    for (;;) {
        // The caller counts as an open call, so the process cannot park again before that has ended.
        const State state = state_.load();
        if (state == State::resident) {
            return CUDA_SUCCESS;
        }
        if (const CUresult error = lasting_error_.load();
            error != CUDA_SUCCESS && state != State::in_driver) {
            return error;
        }
        const bool exiting = exit_watch_.process_is_exiting();
        interrupted = interrupted || was_interrupted();
        const bool no_room =
            (state == State::parked && is_recent(found_no_room_at_)) || (interrupted && look_has_stalled());
        if (no_room && !called_from_exit) {
            called_from_exit = exit_watch_.called_from_exit();
        }
        if (no_room && (exiting || called_from_exit == true)) {
            return CUDA_ERROR_DEINITIALIZED;
        }
        if (no_room && gives_up(without_room, interrupted)) {
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        ask_for_restore(guess_for(without_room, exiting));
        if (sleep_unless_interrupted(no_room ? 20ms : 2ms)) {
            interrupted_at_.store(shm::now());
        }
    }
}

void Checkpoint::stop_for_good() {
    CUresult none = CUDA_SUCCESS;
    lasting_error_.compare_exchange_strong(none, CUDA_ERROR_DEINITIALIZED);
    // Bounded, because the exiting thread may hold something that the driver needs, such as the loader's
    // lock.
    const nanoseconds deadline = shm::now() + 60s;
    while (state_.load() == State::in_driver && shm::now() < deadline) {
        std::this_thread::sleep_for(2ms);
    }
}

}  // namespace deft::parking
