#include "interpose/scheduling/context_set.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "interpose/scheduling/gpu.hpp"
#include "interpose/scheduling/stream_cache.hpp"

namespace deft::scheduling {

Context* ContextSet::find(const contexts::Life& life) {
    const auto found = std::ranges::find_if(
        contexts_, [&life](const Context& each) { return each.in_use && each.life == life; });
    return found != contexts_.end() ? &*found : nullptr;
}

Context* ContextSet::adopt(const contexts::Context& known) {
    std::unique_lock lock(mutex_);
    if (known.life.ended()) {
        return nullptr;
    }
    if (Context* context = find(known.life)) {
        return context;
    }
    // Only of the same kind: a green context's views stay registered with the primary one.
    const auto unused = std::ranges::find_if(
        contexts_, [&known](const Context& each) { return !each.in_use && each.kind == known.kind; });
    Context& context = unused != contexts_.end() ? *unused : contexts_.emplace_back(gpu_, known.kind);
    context.handle = known.handle;
    context.life = known.life;
    context.in_use = true;
    lock.unlock();  // The set-up may wait for the kernels of another context.
    context.set_up();
    return &context;
}

void ContextSet::collect_timings_in(const contexts::Life& life) {
    const std::lock_guard lock(mutex_);
    const runtime::OptionalCall call;
    if (Context* context = call.allowed() ? find(life) : nullptr) {
        context->sampler.collect();
    }
}

void ContextSet::destroy_handles_in(const contexts::Life& life) {
    const std::lock_guard lock(mutex_);
    if (Context* context = find(life)) {
        const driver::Scope scope(context->handle);
        gpu_.streams().destroy_markers(*context);
        context->sampler.destroy_events();
        context->destroy_handles();
    }
}

void ContextSet::forget(const contexts::Life& life) {
    const std::lock_guard lock(mutex_);
    if (Context* context = find(life)) {
        invalidate_stream_caches();
        gpu_.streams().forget(*context);
        drop_captures_in(context->handle);
        context->forget_handles();
        context->in_use = false;
    }
}

void ContextSet::collect_timings() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const runtime::OptionalCall call;
    if (!lock || !call.allowed()) {
        return;
    }
    for (Context& context : contexts_) {
        if (const contexts::Use use(context.life); context.in_use && use) {
            context.sampler.collect();
        }
    }
}

bool ContextSet::abandon_gates() {
    const runtime::OptionalCall call;
    if (!call.allowed()) {
        return false;
    }
    std::vector<std::pair<Context*, contexts::Life>> found;
    {
        const std::lock_guard lock(mutex_);
        for (Context& context : contexts_) {
            if (context.in_use) {
                found.emplace_back(&context, context.life);
            }
        }
    }
    bool done = true;
    for (const auto& [context, life] : found) {
        if (const contexts::Use use(life); use) {
            context->abandon_gate();
        } else {
            done = false;
        }
    }
    return done;
}

}  // namespace deft::scheduling
