#include "scheduler/interrupts.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <utility>

#include "shm/file/bus_handler.hpp"

namespace deft::scheduler {
namespace {

/// The kernel passes all three arguments to a handler of either form.
using Handler = void (*)(int, siginfo_t*, void*);

constexpr std::size_t most_handlers = 16;

constinit std::atomic<unsigned> interrupts{0};
/// Each counter serves one handler for good, so it stays right for whoever has saved it and calls it later.
constinit std::array<std::atomic<Handler>, most_handlers> counted_handlers{};

template <std::size_t Index>
void count_and_call(int number, siginfo_t* info, void* context) {
    interrupts.fetch_add(1);
    counted_handlers[Index].load()(number, info, context);
}

constexpr auto counters = []<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array<Handler, most_handlers>{count_and_call<Index>...};
}(std::make_index_sequence<most_handlers>());

/// The handler itself, if all counters are taken.
Handler counter_for(Handler handler) {
    for (std::size_t index = 0; index < most_handlers; ++index) {
        if (Handler seen = nullptr;
            counted_handlers[index].compare_exchange_strong(seen, handler) || seen == handler) {
            return counters[index];
        }
    }
    return handler;
}

}  // namespace

void count_interrupts() {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction action {};
        shm::libc_sigaction(number, nullptr, &action);
        const sighandler_t handler = action.sa_handler;
        if (handler == SIG_DFL || handler == SIG_IGN || without_counter(handler) != handler) {
            continue;
        }
        action.sa_sigaction = counter_for(action.sa_sigaction);
        struct sigaction replaced {};
        shm::libc_sigaction(number, &action, &replaced);
        if (replaced.sa_handler != handler) {  // The application has just set another.
            shm::libc_sigaction(number, &replaced, nullptr);
        }
    }
}

unsigned interrupts_counted() {
    return interrupts.load();
}

sighandler_t without_counter(sighandler_t handler) {
    struct sigaction action {};  // Its union holds either form.
    action.sa_handler = handler;
    if (const auto* found = std::ranges::find(counters, action.sa_sigaction); found != counters.end()) {
        action.sa_sigaction = counted_handlers[static_cast<std::size_t>(found - counters.begin())].load();
    }
    return action.sa_handler;
}

}  // namespace deft::scheduler
