// Who hears of contexts. This is the only place where the registry meets the parts that depend on it.
#include <array>

#include "interpose/lean/modules.hpp"
#include "interpose/lean/stacks.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/parking/parker.hpp"
#include "interpose/runtime/contexts.hpp"
#include "interpose/scheduling/calls.hpp"
#include "interpose/swapping/swapper.hpp"
#ifdef DEFT_RECORDING
#include "interpose/recording/calls.hpp"
#endif

namespace deft::contexts {

std::span<const Listener> listeners() {
    static constexpr std::array all{
        // First, since it must shrink the stack before anything runs in the context.
        Listener{
            .begins = lean::context_begins, .survived = lean::context_survived, .ended = lean::context_ended},
        Listener{.ended = lean::forget_modules_of},
        Listener{.begins = memory::context_begins,
                 .about_to_end = memory::context_about_to_end,
                 .survived = memory::context_survived,
                 .ended = memory::context_ended},
        Listener{.begins = scheduling::context_begins,
                 .about_to_end = scheduling::context_about_to_end,
                 .ended = scheduling::context_ended},
        Listener{.begins = [](const Context& context) { parking::context_begins(context.device); }},
        Listener{.begins = swapping::context_begins, .ended = swapping::context_ended},
#ifdef DEFT_RECORDING
        Listener{.begins = recording::context_begins,
                 .about_to_end = recording::context_about_to_end,
                 .ended = recording::context_ended},
#endif
    };
    return all;
}

}  // namespace deft::contexts
