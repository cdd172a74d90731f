#include "interpose/routing/trampolines.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

#include "driver_symbols.hpp"
#include "interpose/driver/loader.hpp"
#include "interpose/driver/symbols.hpp"
#include "interpose/parking/obstacles.hpp"
#include "interpose/routing/routes.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "support/relaxed.hpp"

namespace deft::routing {

/// An export's `target` publishes its `obstacle`. All else is relaxed: it points to code or a literal, and
/// each thread that hands a spare one out has stored both itself.
struct alignas(32) Trampoline {
    std::atomic<void*> shortcut;  ///< The target, once it is known that the process does not park.
    std::atomic<void*> target;
    std::atomic<runtime::Obstacle> obstacle;
};

#define DEFT_SPARE_TRAMPOLINES 2048

/// One for each exported symbol, then the spare ones for lookups.
extern "C" {
[[gnu::used]] constinit std::array<Trampoline, DEFT_DRIVER_SYMBOL_COUNT + DEFT_SPARE_TRAMPOLINES>
    deft_trampolines{};
extern const char deft_spare_stubs[];
}

namespace {

constexpr std::size_t stub_size = 16;

void* target_of(Trampoline& trampoline) {
    void* target = trampoline.target.load(std::memory_order_acquire);
    if (target == nullptr) {  // A spare one has its target before it is handed out.
        const char* const symbol =
            driver::declared_symbol(static_cast<std::size_t>(&trampoline - deft_trampolines.data()));
        target = loader::behind_deft(symbol);
        trampoline.obstacle.store(parking::obstacle_in(symbol), relaxed);
        trampoline.target.store(target, std::memory_order_release);
    }
    return target;
}

using Word = std::uint64_t;

/// Any driver or NVML function's arguments: none has over 16 words or 2 floats. Those that a call lacks are
/// only read.
#define DEFT_WORDS(F) \
    F(0) F(1) F(2) F(3) F(4) F(5) F(6) F(7) F(8) F(9) F(10) F(11) F(12) F(13) F(14) F(15) F(16) F(17)
#define DEFT_PARAMETER(n) const Word word##n,
#define DEFT_ARGUMENT(n) word##n,

}  // namespace

/// A stub leaves its trampoline in the third floating-point register, which no driver function uses.
extern "C" [[gnu::used]] Word deft_count_and_forward(DEFT_WORDS(DEFT_PARAMETER) double first, double second,
                                                     double from) {
    Trampoline& trampoline = *std::bit_cast<Trampoline*>(from);
    void* const target = target_of(trampoline);
    if (target == nullptr) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (!runtime::counts_calls()) {
        trampoline.shortcut.store(target, relaxed);
    }
    const runtime::WakingCall call(trampoline.obstacle.load(relaxed));
    const auto function = reinterpret_cast<Word (*)(DEFT_WORDS(DEFT_PARAMETER) double, double)>(target);
    return call.refusal() != CUDA_SUCCESS ? Word{call.refusal()}
                                          : function(DEFT_WORDS(DEFT_ARGUMENT) first, second);
}

void resolve_exports() {
    if (static constinit std::atomic<bool> done{false}; !done.exchange(true)) {
        for (std::size_t index = 0; index < DEFT_DRIVER_SYMBOL_COUNT; ++index) {
            target_of(deft_trampolines[index]);
        }
        for (Hook& hook : all_hooks()) {
            if (hook.target(Route::exported).load(relaxed) == nullptr) {
                resolve_export(hook);
            }
        }
    }
}

void* trampoline_to(const char* name, void* function) {
    if (!runtime::counts_calls()) {
        return function;
    }
    for (std::size_t spare = 0; spare < DEFT_SPARE_TRAMPOLINES; ++spare) {
        Trampoline& trampoline = deft_trampolines[DEFT_DRIVER_SYMBOL_COUNT + spare];
        const char* const stub = &deft_spare_stubs[spare * stub_size];
        if (void* target = nullptr; stub == function ||
                                    trampoline.target.compare_exchange_strong(target, function, relaxed) ||
                                    target == function) {
            if (const runtime::Obstacle obstacle = parking::obstacle_in(name)) {
                trampoline.obstacle.store(obstacle, relaxed);
            }
            return const_cast<char*>(stub);
        }
    }
    runtime::note_bypass("it looks up more driver functions than Deft can follow");
    return function;
}

// clang-format off
#if defined(__x86_64__)
#define DEFT_STUB(index) ".balign 16\n endbr64\n lea deft_trampolines + 32 * (" index ")(%rip), %r11\n jmp .Lforward\n"
#define DEFT_FORWARD "mov (%r11), %r10\n test %r10, %r10\n jz 1f\n jmp *%r10\n 1: movq %r11, %xmm2\n jmp deft_count_and_forward\n"
#elif defined(__aarch64__)
#define DEFT_STUB(index) ".balign 16\n hint #34\n adrp x17, deft_trampolines + 32 * (" index ")\n" \
                         "add x17, x17, #:lo12:deft_trampolines + 32 * (" index ")\n b .Lforward\n"
#define DEFT_FORWARD "ldr x16, [x17]\n cbz x16, 1f\n br x16\n 1: fmov d2, x17\n b deft_count_and_forward\n"
#endif
#define DEFT_QUOTE(text) #text
#define DEFT_TEXT(number) DEFT_QUOTE(number)

// Weak, so that a hook of the same name takes its place.
#define DEFT_SYMBOL(index, symbol) \
    ".balign 16\n .weak " #symbol "\n .type " #symbol ", %function\n" #symbol ":\n" DEFT_STUB(#index) \
    ".size " #symbol ", . - " #symbol "\n"
asm(".pushsection .text\n"
    ".Lforward:\n" DEFT_FORWARD
    DEFT_FOR_EACH_DRIVER_SYMBOL(DEFT_SYMBOL)
    ".balign 16\n .globl deft_spare_stubs\n .hidden deft_spare_stubs\n deft_spare_stubs:\n"
    ".set .Lindex, " DEFT_TEXT(DEFT_DRIVER_SYMBOL_COUNT) "\n"
    ".rept " DEFT_TEXT(DEFT_SPARE_TRAMPOLINES) "\n" DEFT_STUB(".Lindex") ".set .Lindex, .Lindex + 1\n .endr\n"
    ".popsection");
// clang-format on

}  // namespace deft::routing
