// A signal handler may call exit() in the middle of a hook. The application's exit handlers may run before
// Deft's own, and would then meet its locks, or destroy what its threads are still asking about.
#include "interpose/libc/next.hpp"
#include "interpose/runtime/contexts.hpp"
#include "interpose/runtime/lifecycle.hpp"

namespace deft::libc {
namespace {

constinit Next<void(int)> next_exit{"exit"};

[[gnu::constructor]] void find_exit() {
    next_exit.get();
}

}  // namespace

DEFT_EXPORT(void, exit, int status) {
    if (inside_hook) {
        contexts::close_for_interrupted_hook();
        stop_for_interrupted_hook();
    }
    next_exit.get()(status);
}

}  // namespace deft::libc
