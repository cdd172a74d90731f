#include "interpose/parking/exit_watch.hpp"

#include <dlfcn.h>
#include <unwind.h>

#include <atomic>
#include <cstdlib>

#include "interpose/driver/loader.hpp"

namespace deft::parking {
namespace {

constinit std::atomic<bool> handlers_have_begun{false};

void* find_python_is_finalizing() {
    void* const since_3_13 = loader::find_quietly(RTLD_DEFAULT, "Py_IsFinalizing");
    return since_3_13 != nullptr ? since_3_13 : loader::find_quietly(RTLD_DEFAULT, "_Py_IsFinalizing");
}

}  // namespace

ExitWatch::ExitWatch()
    : exit_function_(loader::find_quietly(RTLD_NEXT, "exit")),
      python_is_finalizing_(reinterpret_cast<int (*)()>(find_python_is_finalizing())) {}

void ExitWatch::renew() {
    // A handler cannot be taken back. After this many, the application has long registered all of its own.
    constexpr unsigned most_renewals = 256;
    if (renewals_ < most_renewals && std::atexit([] { handlers_have_begun.store(true); }) == 0) {
        ++renewals_;
    }
}

bool ExitWatch::process_is_exiting() const {
    return handlers_have_begun.load() || (python_is_finalizing_ != nullptr && python_is_finalizing_() != 0);
}

bool ExitWatch::called_from_exit() const {
    struct Search {
        void* function;
        bool found = false;
    } search{exit_function_};
    _Unwind_Backtrace(
        [](_Unwind_Context* frame, void* argument) {
            auto& wanted = *static_cast<Search*>(argument);
            wanted.found = reinterpret_cast<void*>(_Unwind_GetRegionStart(frame)) == wanted.function;
            return wanted.found ? _URC_END_OF_STACK : _URC_NO_REASON;
        },
        &search);
    return search.found;
}

}  // namespace deft::parking
