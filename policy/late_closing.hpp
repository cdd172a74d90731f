// Late closing: a process that is bound by its host lets the others run until shortly before it waits.
//
// A stretch is the launches between two waits of the host. Run alone, it would leave the GPU idle whenever
// the next launch comes too late. Time-sliced with the others it falls behind, but it can catch up in that
// idle time. So their gates may stay open for as long as the idle time still to come covers its backlog and
// the time that they take to stop. The idle time is learnt from earlier stretches of the same kind, launch by
// launch, so that a host that runs faster or slower does not move the moment.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "policy/company.hpp"
#include "policy/idle_curve.hpp"

namespace deft::policy {

/// How much is known of a launch's duration.
enum class Known : std::uint8_t { nothing, function, shape };

class LateClosing {
public:
    void set_company(const Company& company) { company_ = company; }

    /// `first` stands for the function or graph that is about to be launched.
    void begin(std::uint64_t first);
    void launch(std::chrono::nanoseconds now, std::chrono::nanoseconds cost, Known known);
    /// The host waits, or launches no more.
    void end(std::chrono::nanoseconds now);
    /// All launches so far have finished.
    void work_runs_out(std::chrono::nanoseconds now);

    /// Holds the others for the rest of this stretch.
    void close() { open_ = false; }

    [[nodiscard]] bool in_stretch() const { return in_stretch_; }
    /// The others may go on running.
    [[nodiscard]] bool open() const { return open_; }
    /// The work that is probably still to be done, if it has been time-sliced.
    [[nodiscard]] std::chrono::nanoseconds backlog(std::chrono::nanoseconds now) const;

private:
    struct Kind {
        std::uint64_t key = 0;
        std::uint64_t used_at = 0;
        IdleCurve idle_left;
        std::chrono::nanoseconds margin{0};  ///< Grows when a stretch finishes later than it would alone.
    };

    /// What is left of the launches so far, as of `at`, by three models of how they are served.
    struct Backlogs {
        std::chrono::nanoseconds at{0};
        std::chrono::nanoseconds alone{0};
        std::chrono::nanoseconds since_slice{0};  ///< Each of its time slices finishes all that has come.
        std::chrono::nanoseconds fair_share{0};   ///< It has more work than its time slices can finish.
    };

    [[nodiscard]] Backlogs backlogs_at(std::chrono::nanoseconds now) const;

    Company company_;
    std::array<Kind, 32> kinds_{};
    std::uint64_t stretches_ = 0;
    Backlogs backlogs_;

    // The latest stretch.
    bool in_stretch_ = false;
    bool open_ = false;
    bool began_open_ = false;
    std::uint64_t first_ = 0;
    std::uint64_t previous_ = 0;
    std::uint64_t key_ = 0;
    Kind* kind_ = nullptr;
    std::uint64_t launches_ = 0;
    std::uint64_t untimed_ = 0;
    std::chrono::nanoseconds idle_{0};
    IdleCurve idle_before_;
    std::chrono::nanoseconds ended_at_{0};
};

}  // namespace deft::policy
