// Tells the rest of Deft that a library is about to be loaded or unloaded. Neither call is changed, and
// dlopen is reached by a jump, since it searches for a library by the run path of its caller.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "interpose/driver/loader.hpp"
#include "interpose/graphs/unseen_updates.hpp"
#include "interpose/routing/routes.hpp"
#include "interpose/runtime/call_counter.hpp"

namespace deft::routing {
namespace {

/// Relaxed: the value points to code, and threads that race here find the same one.
void* next_definition(std::atomic<void*>& cache, const char* name) {
    if (cache.load(std::memory_order_relaxed) == nullptr) {
        cache.store(loader::find_quietly(RTLD_NEXT, name), std::memory_order_relaxed);
    }
    return cache.load(std::memory_order_relaxed);
}

/// Constructors and destructors run under the loader's lock, and may call CUDA. If one waited there for a
/// checkpoint or a restore in which the driver loads a library, neither could end. So the wait comes first.
void wake_before_taking_loader_lock(const void* caller) {
    if (runtime::call_counting.load(std::memory_order_relaxed) != runtime::Counting::on) {
        return;
    }
    // A call that ends a thread's function may be a jump, and so seem to come from what started the thread.
    constexpr std::array maybe_the_driver{"libcuda.so", "libcudadebugger", "libnvidia-",
                                          "libc.so",    "libpthread.so",   "libstdc++.so"};
    const bool is_part_of_parking = loader::object_at(caller) == loader::own_object() ||
                                    std::ranges::any_of(maybe_the_driver, [caller](const char* name) {
                                        return loader::is_in(caller, name);
                                    });
    if (!is_part_of_parking) {
        // Most libraries have no use for the GPU, so they are not made to wait for room on it.
        const runtime::WakingCall call(nullptr, runtime::WithoutRoom::give_up);
    }
}

}  // namespace

/// Returns the dlopen to jump to.
extern "C" [[gnu::used]] void* deft_before_dlopen(const char* file, int flags, const void* caller) {
    if (file != nullptr && (flags & RTLD_NOLOAD) == 0) {
        has_loaded_library = true;
        if ((flags & RTLD_DEEPBIND) != 0) {
            graphs::note_deep_binding();
        }
        wake_before_taking_loader_lock(caller);
    }
    static constinit std::atomic<void*> next{nullptr};
    return next_definition(next, "dlopen");
}

extern "C" [[gnu::visibility("default")]] int dlclose(void* handle) noexcept {
    graphs::before_library_unloads();
    wake_before_taking_loader_lock(__builtin_return_address(0));
    static constinit std::atomic<void*> next{nullptr};
    return reinterpret_cast<int (*)(void*)>(next_definition(next, "dlclose"))(handle);
}

// In assembly, because no compiler promises a tail call.
#if defined(__x86_64__)
asm(R"(
    .pushsection .text
    .balign 16
    .globl dlopen
    .type dlopen, %function
dlopen:
    .cfi_startproc
    endbr64
    mov (%rsp), %rdx
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, (%rsp)
    mov %rsi, 8(%rsp)
    call deft_before_dlopen
    mov (%rsp), %rdi
    mov 8(%rsp), %rsi
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    jmp *%rax
    .cfi_endproc
    .size dlopen, . - dlopen
    .popsection
)");
#elif defined(__aarch64__)
asm(R"(
    .pushsection .text
    .balign 16
    .globl dlopen
    .type dlopen, %function
dlopen:
    .cfi_startproc
    hint #34
    stp x29, x30, [sp, #-32]!
    .cfi_def_cfa_offset 32
    .cfi_offset x29, -32
    .cfi_offset x30, -24
    mov x29, sp
    stp x0, x1, [sp, #16]
    mov x2, x30
    bl deft_before_dlopen
    mov x16, x0
    ldp x0, x1, [sp, #16]
    ldp x29, x30, [sp], #32
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
    br x16
    .cfi_endproc
    .size dlopen, . - dlopen
    .popsection
)");
#endif

}  // namespace deft::routing
