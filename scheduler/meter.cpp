#include "scheduler/meter.hpp"

#include <algorithm>
#include <utility>

#include "policy/liveness.hpp"
#include "shm/file/clock.hpp"
#include "support/relaxed.hpp"

namespace deft::scheduler {
namespace {

using std::chrono::nanoseconds;

/// The GPU writes 32 bits, so a report counts in units of about a microsecond, and wraps.
constexpr unsigned report_shift = 10;

/// Returns how far the word has moved.
std::int64_t raise_to(std::atomic<std::int64_t>& word, std::int64_t value) {
    std::int64_t seen = word.load();
    while (seen < value && !word.compare_exchange_weak(seen, value)) {
    }
    return std::max<std::int64_t>(value - seen, 0);
}

}  // namespace

Meter::Meter()
    : reports_(static_cast<std::atomic<std::uint32_t>*>(
          shm::map_viewable_memory(std::size_t{2} * report_words * sizeof(std::uint32_t)))) {}

Queue& Meter::open_queue() {
    const std::lock_guard lock(opening_);
    if (!closed_.empty()) {
        Queue& queue = *closed_.back();
        closed_.pop_back();
        return queue;
    }
    const std::uint32_t next = queues_used_.load();
    if (next == report_words) {
        return more_queues_.emplace_back();
    }
    queues_[next].report_word_ = next;
    queues_used_.store(next + 1);
    return queues_[next];
}

void Meter::close_queue(Queue& queue) {
    finish(queue, queue.submitted());
    reports_[report_words + queue.report_word_].store(0, relaxed);  // Its context may have ended in a kernel.
    const std::lock_guard lock(opening_);
    // Those that can report are used again first.
    closed_.push_back(&queue);
    if (queue.report_word_ == 0) {
        std::swap(closed_.back(),
                  *std::ranges::partition_point(closed_.begin(), closed_.end() - 1,
                                                [](auto* each) { return each->report_word_ == 0; }));
    }
}

void Meter::finish(Queue& queue, nanoseconds total) {
    if (const std::int64_t more = raise_to(queue.finished_, total.count()); more != 0) {
        if (overrun_ended_.load(relaxed) == nanoseconds(0)) [[unlikely]] {
            overrun_ended_.store(shm::now(), relaxed);
        }
        whole_work_.fetch_add(more, relaxed);
    }
}

void Meter::correct(nanoseconds by) {
    std::int64_t overrun = overrun_.load();
    while (by.count() > 0 &&
           !overrun_.compare_exchange_weak(overrun, std::max<std::int64_t>(overrun - by.count(), 0))) {
    }
    if (overrun > 0 && by.count() >= overrun) {
        overrun_ended_.store(no_overrun, relaxed);  // Its end is explained too.
    }
    correction_.fetch_add(by.count());
}

void Meter::release_correction(nanoseconds progress, nanoseconds backlog) {
    // Later work has a true cost, and would spread the correction far too thinly.
    const nanoseconds left = std::clamp(nanoseconds(corrected_backlog_.load(relaxed)) - progress,
                                        nanoseconds(0), std::max(backlog, nanoseconds(0)));
    corrected_backlog_.store(left.count(), relaxed);
    const double part = left.count() > 0 ? std::chrono::duration<double>(progress) / (progress + left) : 1;
    const auto due = static_cast<std::int64_t>(part * static_cast<double>(backlog_correction_.load(relaxed)));
    backlog_correction_.fetch_sub(due, relaxed);
    const nanoseconds beyond_overrun(std::max<std::int64_t>(due - overrun_.load(), 0));
    counted_early_ = left.count() > 0 ? counted_early_ + beyond_overrun : nanoseconds(0);
    correct(nanoseconds(due));
}

void Meter::count_running(const Look& from, const Look& until) {
    if (!until.gate_open) {
        return;
    }
    const nanoseconds elapsed = until.at - from.at;
    const nanoseconds waited = std::min(std::max(until.waited - from.waited, nanoseconds(0)), elapsed);
    const Sharing shared = sharing();
    const nanoseconds counted = std::max(silence_.ran, silence_.backlog);
    silence_.ran += (elapsed - waited) / (shared.at > from.at - policy::late_after ? shared.others + 1 : 1);
    raise_to(with_running_, (silence_.finished + std::min(silence_.ran, silence_.backlog)).count());
    const nanoseconds over = std::max(silence_.ran - counted, nanoseconds(0));
    const nanoseconds expected = std::min(over, counted_early_);
    counted_early_ -= expected;
    overrun_.fetch_add((over - expected).count());
}

void Meter::note_look(const Look& look) {
    const Look last = std::exchange(last_look_, look);
    const nanoseconds done = finished();
    if (look.same_work && done == silence_.finished) {
        count_running(last, look);
        overrun_ended_.store(silence_.ran > silence_.backlog ? nanoseconds(0) : no_overrun, relaxed);
        return;
    }
    if (const nanoseconds seen = overrun_ended_.exchange(no_overrun, relaxed); seen != no_overrun) {
        // The application sees the end at once, if it waits. A look only finds it somewhere since the last.
        Look end = look;
        end.at = seen > last.at && seen < look.at ? seen : last.at + (look.at - last.at) / 2;
        end.at = std::min(end.at, last.at + policy::stopped_after);
        count_running(last, end);
    }
    const nanoseconds progress = done - silence_.finished;
    silence_ = {done, backlog()};
    release_correction(progress, silence_.backlog);
}

std::optional<Report> Meter::report_of(const Queue& queue) {
    if (queue.report_word_ == 0) {
        return std::nullopt;
    }
    return Report{queue.report_word_ * sizeof(std::uint32_t),
                  static_cast<std::uint32_t>(queue.submitted().count() >> report_shift)};
}

std::optional<Report> Meter::mark_in(const Queue& queue, Mark mark) {
    if (queue.report_word_ == 0) {
        return std::nullopt;
    }
    return Report{(report_words + queue.report_word_) * sizeof(std::uint32_t), mark.word};
}

Report Meter::graph_report(std::chrono::microseconds done) {
    return {0, static_cast<std::uint32_t>(done.count())};
}

void Meter::read_reports() {
    for (std::uint32_t word = 1, used = queues_used_.load(); word < used; ++word) {
        Queue& queue = queues_[word];
        // Acquire: the GPU zeroes a graph's part before it reports the whole, so that never counts twice.
        const std::uint32_t report = reports_[word].load(std::memory_order_acquire);
        // Only a new one, since an old one would look like progress once the total has wrapped.
        if (queue.report_seen_.exchange(report, relaxed) != report) {
            const std::int64_t units = queue.finished().count() >> report_shift;
            const auto advance = static_cast<std::int32_t>(report - static_cast<std::uint32_t>(units));
            finish(queue, std::min(nanoseconds((units + advance) << report_shift), queue.submitted()));
        }
    }
}

void Meter::all_finished() {
    if (reports_[0].load(relaxed) != 0) {
        reports_[0].store(0, relaxed);
    }
}

nanoseconds Meter::finished() {
    const nanoseconds whole(whole_work_.load(relaxed));
    const std::chrono::microseconds graph(reports_[0].load(relaxed));
    // The part may be left over from a graph that has been counted whole, and then there is no backlog.
    raise_to(with_graph_,
             (whole + (graph.count() != 0 ? std::min<nanoseconds>(graph, backlog()) : graph)).count());
    return nanoseconds(with_graph_.load(relaxed));
}

nanoseconds Meter::gpu_time() {
    const nanoseconds predicted = std::max(finished(), nanoseconds(with_running_.load(relaxed)));
    const nanoseconds correction(correction_.load());
    return predicted + correction + nanoseconds(overrun_.load());
}

bool Meter::has_long_work() const {
    // A report drops the last bits of a total.
    return std::any_of(queues_.begin() + 1, queues_.begin() + queues_used_.load(), [](const Queue& queue) {
        return queue.long_until_.load(relaxed) >> report_shift > queue.finished().count() >> report_shift;
    });
}

nanoseconds Meter::backlog() const {
    nanoseconds sum{0};
    for (std::uint32_t index = 1, used = queues_used_.load(); index < used; ++index) {
        const nanoseconds finished = queues_[index].finished();
        sum += queues_[index].submitted() - finished;
    }
    return sum;
}

}  // namespace deft::scheduler
