#include "interpose/runtime/call_counter.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::runtime {
namespace {

constexpr std::uint64_t blocked_bit = 1;
constexpr std::uint64_t stopped_bit = 2;
constexpr std::uint64_t one_open_call = 4;
constexpr std::uint64_t one_finished_call = 1U << 24U;

/// One word, so that either a call sees the blocked bit, or block_calls() sees the call and fails.
constinit std::atomic<std::uint64_t> counter{0};
constinit std::atomic<Obstacle> obstacle_seen{nullptr};
constinit std::atomic<Obstacle> bypass_seen{nullptr};
constinit std::atomic<Wake> wake_process{nullptr};
constinit std::atomic<SitOut> wait_while_stopped{nullptr};

/// False if calls are blocked. It counts either way.
bool begin_call() {
    return (counter.fetch_add(one_open_call) & blocked_bit) == 0;
}

void finish_call() {
    counter.fetch_add(one_finished_call - one_open_call);
}

/// The driver cleans up after a thread that ends, with no call that Deft could see.
void before_driver_cleans_up(void* /*value*/) {
    if (WakingCall(nullptr, WithoutRoom::wait_always).refusal() == CUDA_ERROR_DEINITIALIZED) {
        // The process exits while parked, and may be waiting for this thread: end it without the clean-up.
        ::syscall(SYS_exit, 0);
    }
}

/// Keys are destroyed in the order of their numbers, so this one is made at load, before the driver's.
constinit std::optional<pthread_key_t> thread_end;

[[gnu::constructor]] void make_thread_end_key() {
    if (pthread_key_t key{}; ::pthread_key_create(&key, before_driver_cleans_up) == 0) {
        thread_end = key;
    }
}

void wake_when_thread_ends() {
    static constinit thread_local bool asked = false;
    if (thread_end && !std::exchange(asked, true)) {
        ::pthread_setspecific(*thread_end, &counter);
    }
}

}  // namespace

bool counts_calls() {
    constexpr auto relaxed = std::memory_order_relaxed;
    if (Counting undecided = Counting::undecided; call_counting.load(relaxed) == undecided) {
        bool wanted = false;
        guarded([&] {
            wanted = settings_ask_for(
                [](const Options& options) { return options.park_after.count() != 0 || options.swap; });
        });
        call_counting.compare_exchange_strong(undecided, wanted ? Counting::on : Counting::off, relaxed);
    }
    return call_counting.load(relaxed) == Counting::on;
}

bool makes_checkpoints() {
    bool makes = false;
    guarded([&makes] {
        makes = counts_calls() && !settings_ask_for([](const Options& options) { return options.swap; });
    });
    return makes;
}

void WakingCall::begin(Obstacle obstacle, WithoutRoom without_room) {
    counted_ = counts_calls();
    if (!counted_) {
        return;
    }
    if (!begin_call()) {
        refusal_ = wake_process.load()(without_room);
    } else if (without_room == WithoutRoom::wait && !inside_hook) {  // The swapper waits for the outer call.
        refusal_ = sit_out_stop();
    }
    if (without_room == WithoutRoom::wait && refusal_ == CUDA_SUCCESS) {  // Only these reach the driver.
        wake_when_thread_ends();
    }
    if (Obstacle none = nullptr; obstacle != nullptr) {
        obstacle_seen.compare_exchange_strong(none, obstacle);
    }
}

void WakingCall::end() {
    finish_call();
}

OptionalCall::OptionalCall()
    : counted_(call_counting.load(std::memory_order_relaxed) == Counting::on),
      allowed_(!counted_ || begin_call()) {}

OptionalCall::~OptionalCall() {
    if (counted_) {
        finish_call();
    }
}

bool CallCount::has_open_call() const {
    return word % one_finished_call >= one_open_call;
}

CallCount call_count() {
    return {counter.load()};
}

Obstacle first_obstacle() {
    return obstacle_seen.load();
}

void note_bypass(Obstacle bypass) {
    const WakingCall call(bypass);
    Obstacle none = nullptr;
    bypass_seen.compare_exchange_strong(none, bypass);
}

Obstacle first_bypass() {
    return bypass_seen.load();
}

bool block_calls(CallCount quiet, Wake wake) {
    wake_process.store(wake);
    return !quiet.has_open_call() && counter.compare_exchange_strong(quiet.word, quiet.word | blocked_bit);
}

void unblock_calls() {
    counter.fetch_and(~blocked_bit);
}

void send_stopped_calls_to(SitOut sit_out) {
    wait_while_stopped.store(sit_out);
}

void stop_calls() {
    counter.fetch_or(stopped_bit);
}

void resume_calls() {
    counter.fetch_and(~stopped_bit);
}

bool calls_are_stopped() {
    return (counter.load() & stopped_bit) != 0;
}

/// The call is open whenever it looks, so either it sees the bit, or the swapper sees the call.
CUresult sit_out_stop() {
    CUresult result = CUDA_SUCCESS;
    while (result == CUDA_SUCCESS && calls_are_stopped()) {
        counter.fetch_sub(one_open_call);
        result = wait_while_stopped.load()();
        counter.fetch_add(one_open_call);
    }
    return result;
}

}  // namespace deft::runtime
