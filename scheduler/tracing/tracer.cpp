#include "scheduler/tracing/tracer.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "shm/file/container.hpp"
#include "shm/table/gates.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

constexpr nanoseconds write_interval = 50ms;
constexpr nanoseconds hold_interval = 1ms;  // The table keeps only the last four.
constexpr std::size_t most_bytes = std::size_t{64} << 20U;
constexpr std::size_t most_unwritten = std::size_t{1} << 20U;

/// Absolute, since the application may change its folder.
std::string path_from(std::string pattern) {
    for (std::size_t at = pattern.find("%p"); at != std::string::npos; at = pattern.find("%p", at)) {
        pattern.replace(at, 2, std::to_string(::getpid()));
    }
    const std::unique_ptr<char, decltype(&std::free)> here(::getcwd(nullptr, 0), std::free);
    return pattern.starts_with('/') || here == nullptr ? pattern : here.get() + ('/' + pattern);
}

}  // namespace

Tracer::Tracer(const shm::Membership& membership, const WorkTracker& tracker, const std::string& path,
               int device)
    : membership_(membership),
      tracker_(tracker),
      file_(path_from(path), header, most_bytes),
      process_(process_number(static_cast<std::uint32_t>(::getpid()), shm::own_pid_namespace())),
      bursts_(process_, static_cast<std::uint32_t>(2 * device + 1), "burst"),
      holds_(process_, static_cast<std::uint32_t>(2 * device + 2), "held"),
      requests_(membership, process_, device),
      swaps_(membership, process_, device),
      labels_(process_label(process_,
                            fmt::format("{} (PID {})", membership.statistics().name.load(), ::getpid()))),
      holds_seen_(membership.statistics().holds.load()),
      hold_count_seen_(membership.statistics().holds.count()) {
    bursts_.label(labels_, fmt::format("device {} bursts", device));
    holds_.label(labels_, fmt::format("device {} holds", device));
}

void Tracer::round() {
    // Often even when nobody is above it, since a newcomer may hold it at once.
    std::this_thread::sleep_for(hold_interval);
    collect_holds();
    collect_swaps();
    if (const nanoseconds now = shm::now(); now >= next_write_) {
        next_write_ = now + write_interval;
        collect_bursts(false);
        show_current_hold();
        swaps_.count_memory(unwritten_);
        write();
    }
}

void Tracer::finish() {
    collect_holds();
    holds_.close(unwritten_, shm::now());
    swaps_.finish(unwritten_);
    collect_bursts(true);
    write();
}

void Tracer::collect_swaps() {
    if (!membership_.status().is(shm::Status::swaps)) {
        return;
    }
    if (!std::exchange(shows_swaps_, true)) {
        swaps_.label(labels_);
        swaps_.label(unwritten_);  // The others may be in the file already.
    }
    swaps_.look(unwritten_);
}

void Tracer::collect_holds() {
    const shm::HoldLog& log = membership_.statistics().holds;
    const shm::HoldLog::Holds holds = log.load();
    const std::uint32_t count = log.count();
    const nanoseconds now = shm::now();
    std::vector<shm::Hold> fresh;
    for (std::size_t index = 0; index < holds.size(); ++index) {
        if (holds[index] != holds_seen_[index] && holds[index].length_us != 0) {
            fresh.push_back(holds[index]);
        }
    }
    holds_seen_ = holds;
    std::ranges::sort(fresh, {}, [now](const shm::Hold& hold) { return hold.end(now); });
    bool some_lost = count - std::exchange(hold_count_seen_, count) > holds.size();
    for (const shm::Hold& hold : fresh) {
        const nanoseconds start = hold.end(now) - std::chrono::microseconds(hold.length_us);
        if (std::exchange(some_lost, false)) {
            holds_.close(unwritten_, start);
            holds_.mark(unwritten_, "holds missed", start);
        }
        if (hold.preempted != 0 && !holds_.is_open()) {
            holds_.mark(unwritten_, "preempted", start);
        }
        holds_.add(unwritten_, start, hold.end(now));
    }
}

void Tracer::show_current_hold() {
    const nanoseconds now = shm::now();
    const shm::Hold hold = shm::current_hold(membership_.control(), now);
    collect_holds();  // Those before it, and itself if it has ended since.
    const nanoseconds length = std::chrono::microseconds(hold.length_us);
    if (length < write_interval) {
        holds_.close(unwritten_, now - length);  // Still open if the process turned idle while it was held.
    } else if (!holds_.is_open() && holds_.reached() < now - write_interval / 2) {
        if (hold.preempted != 0) {
            holds_.mark(unwritten_, "preempted", now - length);
        }
        holds_.open(unwritten_, now - length);
    }
}

void Tracer::collect_bursts(bool last) {
    const WorkTracker::Log history = tracker_.log(SIZE_MAX);
    const std::uint64_t fresh = history.total - std::exchange(bursts_seen_, history.total);
    if (fresh > history.bursts.size()) {
        bursts_.close(unwritten_, history.bursts.front().start);
        bursts_.mark(unwritten_, "bursts missed", history.bursts.front().start);
    }
    for (const predictor::Burst& burst :
         std::span(history.bursts).last(std::min<std::size_t>(fresh, history.bursts.size()))) {
        bursts_.add(unwritten_, burst.start, burst.start + burst.length);
    }
    if (const auto& burst = history.current; burst && last) {
        const bool running = tracker_.snapshot().has_work();
        bursts_.add(unwritten_, burst->start, running ? shm::now() : burst->start + burst->length);
    } else if (burst) {
        bursts_.open(unwritten_, burst->start);
    }
    requests_.collect(tracker_.request_log(SIZE_MAX), unwritten_, labels_);
}

void Tracer::write() {
    try {
        if (unwritten_.empty() || file_.try_append(labels_ + under_way_, unwritten_)) {
            begin_next_write();
        } else if (unwritten_.size() > most_unwritten) {
            throw std::runtime_error("another process keeps it locked");
        }
    } catch (const std::runtime_error& error) {
        begin_next_write();
        warn_("cannot add to the trace {}: {}; move the file away, or set DEFT_TRACE to another path",
              file_.path(), error.what());
    }
}

void Tracer::begin_next_write() {
    unwritten_.clear();
    under_way_.clear();
    bursts_.repeat_start(under_way_);
    holds_.repeat_start(under_way_);
    swaps_.repeat_state(under_way_);
}

}  // namespace deft::scheduler
