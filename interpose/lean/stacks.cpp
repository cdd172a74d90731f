#include "interpose/lean/stacks.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/lean/growth.hpp"
#include "interpose/runtime/helper_thread.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "support/locked.hpp"
#include "support/per_process.hpp"

namespace deft::lean {
namespace {

struct Stack {
    explicit Stack(const contexts::Context& of) : context(of) {}

    const contexts::Context context;
    /// A change of limit would spoil a capture, so no thread gets the context before it is lean. For the same
    /// reason it has no kernels yet, and the change cannot wait.
    std::mutex shrinking;
    bool tried = false;                    ///< Under that lock.
    std::atomic<std::size_t> given_up{0};  ///< The limit to restore, or 0 if the context is not lean.
};

/// By the serials of their contexts.
using Stacks = std::map<std::uint64_t, std::shared_ptr<Stack>>;

/// An exit handler may need the stack, so no signal handler may begin the exit while the lock is held.
template <typename Action>
auto with_stacks(Action action) {
    const runtime::AllSignalsBlocked blocked;
    return per_process<Locked<Stacks>>().with(action);
}

/// Why contexts need their full stack, or null. It is set before `given_up` is read, and read after that is
/// set, so one of the two threads grows a context that is just being shrunk.
constinit std::atomic<Risk> reason_for_full_stack{nullptr};
/// Spares a process that is not lean all other work.
constinit std::atomic<bool> ever_shrunk{false};

/// Null if there is none with a higher serial.
std::shared_ptr<Stack> stack_after(std::uint64_t serial) {
    if (!ever_shrunk.load()) {
        return nullptr;
    }
    return with_stacks([serial](const Stacks& all) {
        const auto found = all.upper_bound(serial);
        return found != all.end() ? found->second : nullptr;
    });
}

std::shared_ptr<Stack> find_stack(std::uint64_t serial) {
    const auto stack = stack_after(serial - 1);
    return stack != nullptr && stack->context.life.serial() == serial ? stack : nullptr;
}

/// A green context has the limit of its primary one.
std::shared_ptr<Stack> current_stack() {
    const auto context = ever_shrunk.load() ? contexts::known(driver::current_context()) : std::nullopt;
    return context ? find_stack(context->owner) : nullptr;
}

/// Threads that do this at the same time do no harm, since the limit only rises.
CUresult restore_if_needed(Stack& stack) {
    const Risk reason = reason_for_full_stack.load();
    const std::size_t bytes = stack.given_up.load();
    if (reason == nullptr || bytes == 0) {
        return CUDA_SUCCESS;
    }
    const contexts::Use use(stack.context.life, contexts::Use::Length::may_wait);
    if (!use) {
        return CUDA_SUCCESS;  // It is ending. Should it survive, context_survived() comes here again.
    }
    const CUresult result = grow_stack(stack.context.handle, bytes);
    if (result == CUDA_SUCCESS) {
        stack.given_up = 0;
    } else {
        log(LogLevel::error,
            "cannot give a lean context its stack back ({}), and {}; free some device memory or "
            "unset DEFT_LEAN",
            driver::describe(result), reason);
    }
    return result;
}

void shrink(Stack& stack) {
    const driver::Scope scope(stack.context.handle);
    std::size_t bytes = 0;
    if (reason_for_full_stack.load() != nullptr ||
        driver::get_limit(&bytes, CU_LIMIT_STACK_SIZE) != CUDA_SUCCESS) {
        return;
    }
    if (const CUresult result = driver::set_limit(CU_LIMIT_STACK_SIZE, 0); result != CUDA_SUCCESS) {
        log(LogLevel::warn, "DEFT_LEAN has no effect: the driver keeps the stack ({})",
            driver::describe(result));
        return;
    }
    stack.given_up = bytes;
    if (reason_for_full_stack.load() != nullptr &&
        driver::set_limit(CU_LIMIT_STACK_SIZE, bytes) == CUDA_SUCCESS) {
        stack.given_up = 0;
    }
}

}  // namespace

bool wanted() {
    bool lean = false;
    guarded([&] { lean = settings_ask_for([](const Options& options) { return options.lean; }); });
    return lean;
}

CUresult need_full_stack(Risk reason) {
    if (Risk none = nullptr; reason_for_full_stack.compare_exchange_strong(none, reason) && wanted()) {
        log(LogLevel::info, "contexts keep their full stack from now on: {}", reason);
    }
    // One at a time and with no copy of the list, so that it works when the host is out of memory.
    for (auto stack = stack_after(0); stack != nullptr; stack = stack_after(stack->context.life.serial())) {
        if (const CUresult result = restore_if_needed(*stack); result != CUDA_SUCCESS) {
            return result;
        }
    }
    return CUDA_SUCCESS;
}

void context_begins(const contexts::Context& context) {
    if (!context.began_empty || !wanted()) {
        return;
    }
    const auto made = std::make_shared<Stack>(context);
    const auto stack =
        with_stacks([&](Stacks& all) { return all.try_emplace(context.life.serial(), made).first->second; });
    ever_shrunk = true;
    const std::lock_guard lock(stack->shrinking);
    if (!std::exchange(stack->tried, true)) {
        shrink(*stack);
    }
}

void context_survived(const contexts::Context& context) {
    if (const auto stack = find_stack(context.life.serial())) {
        restore_if_needed(*stack);
    }
}

void context_ended(const contexts::Context& context) {
    if (ever_shrunk.load()) {
        with_stacks([&context](Stacks& all) { all.erase(context.life.serial()); });
    }
}

void stack_limit_set() {
    guarded([] {
        if (const auto stack = current_stack()) {
            stack->given_up = 0;
        }
    });
}

CUresult get_stack_limit(const DriverCall& get, std::size_t* limit) {
    std::size_t given_up = 0;  // Read first, since the stack may be restored during the call.
    guarded([&given_up] {
        if (const auto stack = current_stack()) {
            given_up = stack->given_up.load();
        }
    });
    const CUresult result = get();
    if (result == CUDA_SUCCESS && limit != nullptr) {
        *limit = std::max(*limit, given_up);
    }
    return result;
}

}  // namespace deft::lean
