#include "interpose/recording/recorder.hpp"

#include <algorithm>
#include <atomic>

#include "interpose/recording/recording_file.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/gpu.hpp"
#include "interpose/scheduling/work_queues.hpp"
#include "shm/file/clock.hpp"
#include "shm/table/gates.hpp"

namespace deft::recording {
namespace {

using namespace std::chrono_literals;
using report::Part;
using scheduling::WorkKind;

constexpr nanoseconds collect_interval = 500us;
/// Beside longer work, or behind it, the time of a launch hardly shows in a sample.
constexpr nanoseconds short_work = 200us;

constinit std::atomic<Recorder*> instance{nullptr};

nanoseconds total_held(const scheduling::Gpu& gpu, nanoseconds now) {
    return shm::waits_of(gpu.member().membership().control(), now).held();
}

void add_to(report::Counts& sum, const report::Counts& more) {
    sum.copies += more.copies;
    sum.pageable_copies += more.pageable_copies;
    sum.pageable_bytes += more.pageable_bytes;
    sum.syncs += more.syncs;
}

}  // namespace

Recorder* Recorder::get() {
    // Asked again after each call of the application's, during which the exit may have begun.
    return passing_through() ? nullptr : instance.load();
}

void Recorder::context_begins(const scheduling::Context& context, bool is_new) {
    // No thread waits for the first: it takes the loader's lock, which another may hold.
    if (static constinit std::atomic<bool> tried{false}; !tried.exchange(true)) {
        if (report::Recording* const recording = create_recording()) {
            instance = new Recorder(*recording);  // Never freed: hooks run after destructors too.
        }
    }
    if (Recorder* const recorder = get()) {
        std::unique_lock lock(recorder->mutex_);
        recorder->state_of(context, lock, is_new);
    }
}

void Recorder::destroy_events_in(const contexts::Context& context) {
    std::vector<driver::Timer> timers;
    std::unique_lock lock(mutex_);
    if (const auto state = find_state(context.handle)) {
        timers.swap(state->spare_timers);
        for (const Sample& sample : std::exchange(state->pending, {})) {
            timers.push_back(sample.timer);
            --state->samples_out;
        }
    }
    lock.unlock();
    const driver::Scope scope(context.handle);
    std::ranges::for_each(timers, &driver::Timer::destroy);
}

void Recorder::forget(const contexts::Context& context) {
    const std::lock_guard lock(mutex_);
    contexts_.erase(context.life.serial());
}

std::shared_ptr<Recorder::ContextState> Recorder::state_of(const scheduling::Context& context,
                                                           std::unique_lock<std::mutex>& lock, bool is_new) {
    const contexts::Life life = context.life;
    if (const auto known = contexts_.find(life.serial()); known != contexts_.end()) {
        return known->second;
    }
    lock.unlock();
    const Stopwatch stopwatch(context, is_new && scheduling::work_queue_count() > 1);
    const std::string uuid = driver::uuid_of(context.gpu.device());
    const std::string model = driver::model_of(context.gpu.device());
    lock.lock();

    auto gpu = std::ranges::find(gpus_, &context.gpu, &GpuState::gpu);
    if (gpu == gpus_.end()) {
        const auto place = static_cast<std::uint32_t>(recording_.gpus.used++);
        gpu = gpus_.insert(gpu, {&context.gpu, place, &recording_.gpus.items.at(place)});
        gpu->record->ordinal = context.gpu.device();
        gpu->record->uuid.assign(uuid);
        gpu->record->name.assign(model);
    }
    gpu->record->timing_overhead = stopwatch.overhead().value_or(gpu->record->timing_overhead);
    const auto made = std::make_shared<ContextState>(ContextState{*gpu, stopwatch, life});
    return life.ended() ? made : contexts_.try_emplace(life.serial(), made).first->second;
}

std::shared_ptr<Recorder::ContextState> Recorder::find_state(CUcontext context) {
    for (const auto& [serial, state] : contexts_) {
        if (state->stopwatch.context() == context && !state->life.ended()) {
            return state;
        }
    }
    return nullptr;
}

report::Timeline& Recorder::timeline_of(GpuState& gpu, nanoseconds now) {
    if (!gpu.timeline) {
        gpu.held = total_held(*gpu.gpu, now);
        return gpu.timeline.emplace(now);
    }
    return *gpu.timeline;
}

void Recorder::account_for(const report::Call& call) {
    // On every GPU, since a slow call for one leaves the others idle too.
    for (GpuState& gpu : gpus_) {
        if (gpu.timeline) {
            const nanoseconds held = std::max(total_held(*gpu.gpu, call.end), gpu.held);
            gpu.timeline->add_call(call, held - std::exchange(gpu.held, held));
        }
    }
}

Recorder::Submitting Recorder::begin_work(scheduling::Stream& stream, const scheduling::Work& work,
                                          WorkKind kind) {
    Submitting submitting{&stream, work, kind};
    submitting.begin = shm::now();
    std::unique_lock lock(mutex_);
    submitting.context = state_of(stream.context, lock);
    ContextState& context = *submitting.context;
    const void* const function =
        work.function != nullptr ? static_cast<const void*>(work.function) : work.call;
    WorkTally& tally = work_.tally_for({context.gpu.place, kind == WorkKind::copy, function, work.shape});
    submitting.tally = &tally;
    submitting.backlog =
        std::max(timeline_of(context.gpu, submitting.begin).finish_of(&stream) - submitting.begin, 0ns);

    const nanoseconds estimate = tally.record->duration(context.gpu.record->timing_overhead).value_or(0ns);
    if (!context.limits.allow_timing(stream, kind, submitting.begin) ||
        context.samples_out >= SampleLimits::most_at_once(tally.samples_begun == 0) ||
        !work_.sample_is_due(tally, estimate, submitting.begin)) {
        return submitting;
    }
    Sample sample{{}, &tally, &stream, submitting.begin, 0ns, context.gpu.held};
    if (!context.spare_timers.empty()) {
        sample.timer = context.spare_timers.back();
        context.spare_timers.pop_back();
    }
    ++context.samples_out;
    lock.unlock();

    // A copy, also one in a graph, needs no multiprocessor, and the kernel that has them all may wait for it.
    const bool with_lead_in =
        kind == WorkKind::kernel && estimate < short_work && submitting.backlog < short_work;
    if (!context.stopwatch.start(sample.timer, stream.handle, with_lead_in)) {
        sample.tally = nullptr;
    }
    submitting.backlog += with_lead_in ? Stopwatch::lead_in_time : 0ns;
    sample.work_ends = submitting.begin + submitting.backlog + estimate;
    submitting.sample = sample;
    submitting.begin = shm::now();
    return submitting;
}

std::string Recorder::name_of(const Submitting& submitting) {
    CUfunction function = submitting.work.function;
    if (function == nullptr) {
        return submitting.kind == WorkKind::graph ? "a CUDA graph" : submitting.work.call;
    }
    if (!names_.find(function)) {
        scheduling::learn_name(names_, function, submitting.context->stopwatch.context());
    }
    return names_.name_of(names_.find(function).value_or(0));
}

void Recorder::end_work(Submitting& submitting, Part part, bool succeeded) {
    const nanoseconds end = shm::now();
    const nanoseconds call_time = end - submitting.begin;
    ContextState& context = *submitting.context;
    if (context.stopwatch.ended()) {
        return;  // While this thread was held.
    }
    std::optional<Sample>& sample = submitting.sample;
    const bool sampled = sample && sample->tally != nullptr && succeeded &&
                         context.stopwatch.stop(sample->timer, submitting.stream->handle);
    if (sampled) {
        sample->ended_late = shm::now() > sample->work_ends;
    }
    const bool loads_kernel = submitting.work.function != nullptr && !names_.find(submitting.work.function);

    std::unique_lock lock(mutex_);
    WorkTally& tally = *submitting.tally;
    if (succeeded && (!tally.named || loads_kernel)) {
        lock.unlock();
        const std::string name = name_of(submitting);
        lock.lock();
        if (!std::exchange(tally.named, true)) {
            tally.record->name.assign(name);
        }
    }
    if (end - context.collected_at > collect_interval) {
        collect(context, end, lock);
    }
    if (sample && !sampled) {
        context.spare_timers.push_back(sample->timer);
        --context.samples_out;
    }
    if (!succeeded) {
        return;
    }

    account_for({submitting.begin, end, loads_kernel ? Part::start_up : part});
    report::GpuRecord& record = *context.gpu.record;
    report::Timeline& timeline = timeline_of(context.gpu, end);
    const auto duration = tally.record->duration(record.timing_overhead);
    const bool is_copy = submitting.kind == WorkKind::copy;
    timeline.add_work(submitting.stream, end, duration.value_or(0ns), is_copy);
    if (sampled) {
        sample->host_time = std::max(call_time - submitting.backlog, 0ns);
        sample->mark = timeline.work_added();
        context.pending.push_back(*sample);
    }
    tally.unestimated += duration ? 0 : 1;
    ++tally.record->count;
    ++(is_copy ? record.counts.copies : record.counts.launches);
    if (submitting.kind == WorkKind::kernel && !loads_kernel && submitting.backlog < 1ms) {
        record.launch_times.add(call_time);
    }
    record.totals = timeline.totals();
}

void Recorder::collect(ContextState& context, nanoseconds now, std::unique_lock<std::mutex>& lock) {
    context.collected_at = now;
    const contexts::Use use(context.life);
    if (context.pending.empty() || !use) {
        return;
    }
    std::list<Sample> taken;
    taken.swap(context.pending);
    lock.unlock();
    // A stream finishes in order, so it is not asked again after its first no.
    std::vector<report::Timeline::StreamId> behind;
    std::list<Sample> finished;
    {
        const driver::Scope scope(context.stopwatch.context());
        for (auto next = taken.begin(); next != taken.end();) {
            const auto sample = next++;
            if (std::ranges::find(behind, sample->stream) != behind.end()) {
                continue;
            }
            if (!sample->timer.has_stopped()) {
                behind.push_back(sample->stream);
            } else {
                sample->time = sample->timer.time();
                finished.splice(finished.end(), taken, sample);
            }
        }
    }
    lock.lock();
    for (const Sample& sample : finished) {
        learn_from(sample, context, now);
        timeline_of(context.gpu, now).has_passed(sample.stream, sample.mark, now);
    }
    if (!behind.empty()) {
        timeline_of(context.gpu, now).still_occupied(now);
    }
    context.pending.splice(context.pending.begin(), taken);
}

void Recorder::learn_from(const Sample& sample, ContextState& context, nanoseconds now) {
    context.spare_timers.push_back(sample.timer);
    --context.samples_out;
    if (!sample.time) {
        return;
    }
    // A sample that is shorter than the call had work before it which the timeline did not know of.
    const nanoseconds time =
        std::max(*sample.time > sample.host_time ? *sample.time - sample.host_time : *sample.time, 1ns);
    report::WorkRecord& record = *sample.tally->record;
    sample.tally->add_rough_sample(time);
    if (sample.host_time == 0ns && !sample.ended_late &&
        total_held(*context.gpu.gpu, now) <= sample.held_before) {
        ++record.clean_samples;
        record.clean_time += time;
    }
    if (const std::int64_t count = std::exchange(sample.tally->unestimated, 0)) {
        const nanoseconds duration = record.duration(context.gpu.record->timing_overhead).value_or(0ns);
        timeline_of(context.gpu, now).add_late_estimate(sample.stream, sample.submitted, duration * count);
    }
}

Recorder::Target Recorder::target_of(const scheduling::Stream& stream) {
    std::unique_lock lock(mutex_);
    return {state_of(stream.context, lock), &stream};
}

Recorder::Target Recorder::target_of(CUcontext context) {
    const std::lock_guard lock(mutex_);
    return {find_state(context)};
}

void Recorder::add_wait(const Target& target, const Wait& wait) {
    if (wait.counts.syncs != 0) {
        stacks_.add(wait.name, wait.call.end - wait.call.begin);
    }
    std::unique_lock lock(mutex_);
    if (target.context == nullptr) {
        account_for(wait.call);
        return;
    }
    ContextState& context = *target.context;
    if (!context.gpu.timeline && wait.counts.copies == 0) {
        return;
    }
    collect(context, wait.call.end, lock);
    report::Timeline& timeline = timeline_of(context.gpu, wait.call.begin);
    account_for(wait.call);
    if (wait.drains) {
        timeline.drain(target.stream, wait.call.end);
    }
    add_to(context.gpu.record->counts, wait.counts);
    context.gpu.record->totals = timeline.totals();
}

void Recorder::add_host_call(CUcontext context, const report::Call& call) {
    std::unique_lock lock(mutex_);
    if (const auto state = find_state(context)) {
        state->gpu.record->counts.allocations += call.part == Part::allocation ? 1 : 0;
        collect(*state, call.end, lock);  // A free waits for the GPU.
    }
    account_for(call);
}

Recorder::EventTime& Recorder::slot_of(CUevent event) {
    return event_times_[(predictor::combine(0, reinterpret_cast<std::uintptr_t>(event)) >> 32U) %
                        event_times_.size()];
}

void Recorder::event_recorded(CUevent event, const scheduling::Stream& stream) {
    std::unique_lock lock(mutex_);
    const auto& timeline = state_of(stream.context, lock)->gpu.timeline;
    slot_of(event) = {event, timeline ? timeline->finish_of(&stream) : 0ns};
}

void Recorder::event_awaited(CUevent event, const scheduling::Stream& stream) {
    std::unique_lock lock(mutex_);
    auto& timeline = state_of(stream.context, lock)->gpu.timeline;
    if (const EventTime& known = slot_of(event); timeline && known.event == event) {
        timeline->delay(&stream, known.time);
    }
}

}  // namespace deft::recording
