// The meter: how much GPU time a process has submitted to one GPU, and how much of it has finished.
//
// Each piece of work counts with its predicted duration. Work in one queue finishes in order, so a queue
// needs only two running totals. The finished one moves when the back end sees the queue drain or a timed
// launch end, and when the GPU passes a gate and writes the total there into the page of reports.
//
// A prediction can be far off, as for a kernel's first launch. Two things make up for that: a timing corrects
// the launch that it has timed, and work that is seen to run past its predicted end counts as it runs.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "scheduler/collectives.hpp"
#include "shm/file/page_view.hpp"

namespace deft::scheduler {

/// The totals of one stream, or of whatever else runs work in order. They go on from its earlier users.
/// Sequentially consistent, since back ends order other words against them.
class alignas(64) Queue {
public:
    /// Call once the driver has accepted the work. `cost` is above zero.
    void add(std::chrono::nanoseconds cost) { submitted_.fetch_add(cost.count()); }

    /// The work that was just added is longer than a slice, or may be. Relaxed: it only changes a price.
    void note_long_work() { long_until_.store(submitted_.load(), std::memory_order_relaxed); }

    [[nodiscard]] std::chrono::nanoseconds submitted() const { return std::chrono::nanoseconds(submitted_); }
    [[nodiscard]] std::chrono::nanoseconds finished() const { return std::chrono::nanoseconds(finished_); }
    [[nodiscard]] bool drained() const { return finished() == submitted(); }

private:
    friend class Meter;

    std::atomic<std::int64_t> submitted_{0};
    std::atomic<std::int64_t> finished_{0};
    std::atomic<std::int64_t> long_until_{0};
    std::atomic<std::uint32_t> report_seen_{0};
    std::uint32_t report_word_ = 0;  ///< 0 if it has none.
};

/// What the GPU writes at a gate: a value, at an offset in the page of reports.
struct Report {
    std::size_t offset = 0;
    std::uint32_t value = 0;
};

/// Lock-free and thread-safe, except that open_queue() and close_queue() take a brief lock.
class Meter {
public:
    /// Throws std::system_error.
    Meter();

    Queue& open_queue();
    /// Whatever it still has counts as finished.
    void close_queue(Queue& queue);

    /// All up to this total of the queue's has finished.
    void finish(Queue& queue, std::chrono::nanoseconds total);

    /// For work whose real duration has turned out to differ from its cost.
    void correct(std::chrono::nanoseconds by);
    /// The same for work that may not have run yet. It counts bit by bit, as the backlog finishes.
    void correct_backlog(std::chrono::nanoseconds by) {
        if (by.count() != 0) {
            corrected_backlog_.store(backlog().count(), std::memory_order_relaxed);
            backlog_correction_.fetch_add(by.count(), std::memory_order_relaxed);
        }
    }

    struct Look {
        std::chrono::nanoseconds at{0};
        std::chrono::nanoseconds waited{0};  ///< Behind a closed gate, in all.
        bool same_work = false;  ///< Some is unfinished, and none was submitted since the last look.
        bool gate_open = true;
    };
    /// For one thread, each time that it has asked the back end what has finished.
    void note_look(const Look& look);

    /// A timing during which this count has changed includes a wait for another process. Relaxed: the
    /// GPU's progress comes in between.
    [[nodiscard]] std::uint32_t stalls() const { return stalls_.load(std::memory_order_relaxed); }
    void note_stall() { stalls_.fetch_add(1, std::memory_order_relaxed); }

    /// When the driver was last seen to time-slice this process, which lengthens a timing, and with how many.
    struct Sharing {
        std::chrono::nanoseconds at{0};
        unsigned others = 0;
    };
    /// Relaxed: a race misjudges one timing.
    [[nodiscard]] Sharing sharing() const {
        return {shared_at_.load(std::memory_order_relaxed), shared_with_.load(std::memory_order_relaxed)};
    }
    void note_sharing(const Sharing& sharing) {
        shared_with_.store(sharing.others, std::memory_order_relaxed);
        shared_at_.store(sharing.at, std::memory_order_relaxed);
    }

    /// Says that all so far in the queue has finished. Empty if too many queues are open.
    [[nodiscard]] static std::optional<Report> report_of(const Queue& queue);
    /// Says how much of the running graph has finished. It must be set back to zero after the graph.
    [[nodiscard]] static Report graph_report(std::chrono::microseconds done);
    /// Says that this kernel is running in the queue, or with Mark{} that it is no longer. Empty as for
    /// report_of().
    [[nodiscard]] static std::optional<Report> mark_in(const Queue& queue, Mark mark);
    /// Relaxed: the GPU writes them, and the next look puts a stale one right.
    template <typename Action>
    void for_each_mark(const Action& action) const {
        for (std::uint32_t word = 1, used = queues_used_.load(); word < used; ++word) {
            const Mark mark{reports_[report_words + word].load(std::memory_order_relaxed)};
            if (mark.word != 0 && !queues_[word].drained()) {
                action(mark);
            }
        }
    }
    [[nodiscard]] bool has_had_several_queues() const {
        return queues_used_.load(std::memory_order_relaxed) > 2;
    }

    /// For the back end to make reachable from the GPU. Throws std::system_error.
    [[nodiscard]] shm::PageView view_of_reports() const { return shm::PageView(reports_); }
    void read_reports();
    /// No graph is running.
    void all_finished();

    /// For scheduling. It never goes back, and leaves corrections out, since they come in lumps.
    std::chrono::nanoseconds finished();
    /// For people. It includes work that is seen to be running, and a correction may take it back.
    std::chrono::nanoseconds gpu_time();
    /// Submitted, and not known to have finished.
    [[nodiscard]] std::chrono::nanoseconds backlog() const;
    /// Whether any of that was noted as long.
    [[nodiscard]] bool has_long_work() const;

private:
    /// Word 0 is for graphs. As many words of marks follow.
    static constexpr std::uint32_t report_words = 256;

    static constexpr std::chrono::nanoseconds no_overrun{-1};

    /// Adds the time between two looks to the silence.
    void count_running(const Look& from, const Look& until);
    void release_correction(std::chrono::nanoseconds progress, std::chrono::nanoseconds backlog);

    std::array<Queue, report_words> queues_;
    std::atomic<std::uint32_t>* reports_;
    std::atomic<std::uint32_t> queues_used_{1};
    std::mutex opening_;
    std::deque<Queue> more_queues_;
    std::vector<Queue*> closed_;

    /// A time in which the same work was running, with no news of its progress.
    struct Silence {
        std::chrono::nanoseconds finished{0};  ///< At its start, as is the next.
        std::chrono::nanoseconds backlog{0};
        std::chrono::nanoseconds ran{0};
    };
    // For note_look() alone.
    Silence silence_;
    Look last_look_;
    /// What correct_backlog() has added for work that may still be queued, and will then run past its cost.
    std::chrono::nanoseconds counted_early_{0};

    // Sequentially consistent: time moves from the second to the first, and must never show in both.
    std::atomic<std::int64_t> correction_{0};
    std::atomic<std::int64_t> overrun_{0};  ///< Run past predicted ends, and not yet explained by a timing.

    // Relaxed: they are sums, and order nothing.
    std::atomic<std::int64_t> whole_work_{0};
    std::atomic<std::int64_t> with_graph_{0};
    std::atomic<std::int64_t> with_running_{0};
    std::atomic<std::int64_t> backlog_correction_{0};
    std::atomic<std::int64_t> corrected_backlog_{0};  ///< What is left of the backlog that it concerns.
    std::atomic<std::uint32_t> stalls_{0};
    /// While work runs past its predicted end: 0, and then the time at which some was first seen to finish.
    std::atomic<std::chrono::nanoseconds> overrun_ended_{no_overrun};
    std::atomic<unsigned> shared_with_{0};
    std::atomic<std::chrono::nanoseconds> shared_at_{};
};

}  // namespace deft::scheduler
