#include "cli/compare/rounds.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>

#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/preload.hpp"
#include "cli/common/value_text.hpp"
#include "cli/compare/children.hpp"
#include "cli/compare/jobs.hpp"
#include "config/job.hpp"
#include "shm/file/clock.hpp"

namespace deft::cli::compare {
namespace {

using namespace std::chrono_literals;

/// A process's log has room for its requests of this time, up to 12,000 a second.
constexpr auto poll_interval = 20ms;
/// A new deadline reaches the urgent process's planner and then the background's, each within 0.1 s.
constexpr double least_settling = 0.2;
constexpr double load_retry_interval = 0.5;

double clock_seconds() {
    return in_seconds(shm::now());
}

/// A terminal gets one line that keeps changing. Anything else gets each piece of news once, without details.
class Progress {
public:
    void show(const std::string& news, const std::string& detail = "") {
        constexpr std::size_t fits_a_line = 79;
        const std::string line = printable(printable(news + detail).substr(0, fits_a_line));
        if (terminal_ && line != line_) {
            write_to_stderr("\r\033[K" + line, 0ms);
        } else if (!terminal_ && !news.empty() && told_.insert(news).second) {
            write_to_stderr(printable(news) + "\n", 0ms);
        }
        line_ = line;
    }

private:
    bool terminal_ = isatty(STDERR_FILENO) != 0;
    std::string line_;
    std::set<std::string> told_;
};

struct Load {
    std::string command;
    Child child;
    double started = 0;
    bool failed = false;  ///< When it last ended.
};

/// One scenario in one round.
struct Trial {
    std::size_t scenario = 0;
    std::optional<std::size_t> only{};  ///< The program that runs alone.
};

class Session {
public:
    explicit Session(const Experiment& experiment)
        : experiment_(experiment),
          mode_(scheduled_mode(experiment.defaults)),
          // The rest of a trial's time is for the change between scenarios.
          window_(
              0.7 * experiment.duration /
              static_cast<double>(experiment.rounds * (experiment.programs.size() + most_scenarios - 1))) {
        comparison_.programs = experiment.programs;
        comparison_.results.resize(experiment.programs.size());
    }

    void stop() {
        progress_.show("");
        try {
            // A program that saves its state when it is told to end needs the GPU for that.
            for (Job& job : jobs_) {
                job.orders = job.orders ? std::optional(Orders{mode_}) : std::nullopt;
                job.follow(read_tables(experiment_.defaults.dir), clock_seconds());
            }
        } catch (const std::exception& error) {
            complain(fmt::format("warning: {}", error.what()));
        }
        end_descendants();
    }

    Comparison run() {
        start();
        warm_up();
        if (shares_a_gpu()) {
            const double limit = now_ + 1.15 * experiment_.duration;
            calibrate();
            measure_rounds(limit);
        }
        add_results();
        return std::move(comparison_);
    }

private:
    void start() {
        for (const Program& program : experiment_.programs) {
            const Choice choice{{}, program.slo};
            const Job& job = jobs_.emplace_back(
                program, fmt::format("compare.{}.{}.{}", getpid(), shm::now().count(), jobs_.size()),
                Orders{mode_, choice});
            // Through `deft run`, so that it starts just as the recommended command would start it.
            std::vector<std::string> arguments = run_flags(program, choice, experiment_.defaults);
            arguments.insert(arguments.begin(), {own_executable(), "run"});
            arguments.insert(arguments.end(), {"--", "/bin/sh", "-c", program.command});
            export_variable(job_variable, job.label());
            children_.emplace_back(program.log).start(arguments);
        }
        export_variable(job_variable, "");
        for (const std::string& command : experiment_.loads) {
            loads_.push_back(
                {command, Child(fmt::format("{}/load-{}.log", experiment_.logs, loads_.size() + 1))});
            start_load(loads_.back());
        }
    }

    void start_load(Load& load) {
        load.child.start({"/bin/sh", "-c", load.command});
        load.started = clock_seconds();
    }

    [[noreturn]] void fail(const Child& child, const std::string& message) {
        progress_.show("");
        child.show_output();
        throw Failure(ExitCode::failure, message);
    }

    [[noreturn]] void fail_for_no_work(std::size_t index, const std::string& why) {
        const auto load = std::ranges::find(loads_, true, &Load::failed);
        const Program& program = jobs_[index].program();
        if (program.urgent && load != loads_.end()) {
            fail(load->child, fmt::format(R"({} gets no requests, because the load "{}" keeps failing)",
                                          program.name, load->command));
        }
        fail(children_[index], fmt::format("{} {}", program.name, why));
    }

    /// A load fails until its server listens, and may time out while that is paused. So it is started again.
    void keep_load_going(Load& load) {
        const auto code = load.child.exit_code();
        if (!code) {
            load.failed = load.failed && now_ < load.started + 2 * load_retry_interval;
            return;
        }
        if (*code == static_cast<int>(ExitCode::not_found) ||
            *code == static_cast<int>(ExitCode::cannot_execute)) {
            fail(load.child, fmt::format(R"(the load "{}" cannot be run)", load.command));
        }
        load.failed = *code != 0;
        if (!load.failed || now_ > load.started + load_retry_interval) {
            load_failures_ += load.failed ? 1 : 0;
            start_load(load);
        }
    }

    void follow_jobs() {
        const Survey survey = read_tables(experiment_.defaults.dir);
        if (!survey.problems.empty() && survey.gpus.empty()) {
            throw Failure(ExitCode::failure, survey.problems.front());
        }
        now_ = clock_seconds();
        for (Job& job : jobs_) {
            job.follow(survey, now_);
        }
        for (const Gpu& gpu : survey.gpus) {
            const auto is_here = [&](const Job& job) { return job.gpus.contains(gpu.table.gpu_uuid); };
            for (const Process& process : gpu.processes) {
                if (process.member.state == shm::MemberState::active && std::ranges::any_of(jobs_, is_here) &&
                    std::ranges::none_of(jobs_, [&](const Job& job) { return job.has(process); })) {
                    strangers_.insert(printable(process.member.name));
                }
            }
        }
    }

    void poll() {
        sleep_unless_interrupted(poll_interval);
        follow_jobs();
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            const auto code = children_[i].exit_code();
            const std::string& name = jobs_[i].program().name;
            if (code.value_or(0) != 0) {
                fail(children_[i], fmt::format("{} failed with exit code {}", name, code.value_or(0)));
            }
            if (code && !jobs_[i].is_on_gpu()) {
                fail(children_[i],
                     fmt::format("{} ended {}; it must repeat its GPU work until deft compare stops it", name,
                                 jobs_[i].gpus.empty() ? "before any GPU work was seen" : "too soon"));
            }
        }
        for (Load& load : loads_) {
            keep_load_going(load);
        }
    }

    void wait(double seconds) {
        for (const double end = clock_seconds() + seconds; now_ < end;) {
            poll();
        }
    }

    /// Empty if the job has worked at about the same pace for two windows. Otherwise, what to tell the user.
    std::string why_not_warm(const Job& job) const {
        if (job.gpus.empty()) {
            return "has launched no kernel. If it is still loading, give a longer --timeout. If it waits for "
                   "requests, send some with --load. If it does use the GPU, Deft is not loaded into it, as "
                   "in "
                   "a container or under sudo";
        }
        const double later = job.launches_since(now_ - window_);
        const double earlier = job.launches_since(now_ - 2 * window_) - later;
        if (std::min(earlier, later) == 0 || std::max(earlier, later) > 1.5 * std::min(earlier, later)) {
            return fmt::format(
                "does not repeat its GPU work at a steady pace from one {:.1f} s to the next. Make "
                "it loop, or send it requests with --load. If it is that slow, give a longer --duration",
                window_);
        }
        if (job.program().urgent && job.requests_between(now_ - 2 * window_, now_).size() < 3) {
            return "keeps the GPU busy with hardly a pause, so it has no requests to time. Send it fewer, or "
                   "make it a --background program";
        }
        return "";
    }

    void warm_up() {
        const double begun = clock_seconds();
        for (poll();; poll()) {
            // An urgent program that never pauses starves the others, so it is the one to name.
            std::optional<std::size_t> cold;
            for (std::size_t i = 0; i < jobs_.size(); ++i) {
                const bool goes_first =
                    !cold || (jobs_[i].program().urgent && !jobs_[*cold].program().urgent);
                cold = goes_first && !why_not_warm(jobs_[i]).empty() ? i : cold;
            }
            if (!cold && now_ >= begun + std::max(experiment_.least_warm_up, 2 * window_)) {
                return;
            }
            const std::string waited = fmt::format(" ({:.0f} s)", now_ - begun);
            if (!cold) {
                progress_.show("Warming up", waited);
            } else if (now_ > begun + experiment_.least_warm_up + experiment_.timeout) {
                fail_for_no_work(*cold, why_not_warm(jobs_[*cold]));
            } else {
                const Job& job = jobs_[*cold];
                progress_.show(fmt::format("Waiting for {} to {}", job.program().name,
                                           job.gpus.empty() ? "use the GPU" : "repeat its work steadily"),
                               waited);
            }
        }
    }

    bool shares_a_gpu() const {
        return std::ranges::any_of(jobs_, [&](const Job& job) {
            return job.program().urgent && std::ranges::any_of(jobs_, [&](const Job& other) {
                       return &other != &job &&
                              std::ranges::find_first_of(job.gpus, other.gpus) != job.gpus.end();
                   });
        });
    }

    /// Learns the urgent programs' pace and latency without the background, and plans the scenarios.
    void calibrate() {
        progress_.show("Choosing settings to try");
        std::vector<Hint> hints;
        hints.reserve(jobs_.size());
        for (const Job& job : jobs_) {
            hints.push_back(job.hint);
        }
        pause_background(now_);
        const double begun = now_;
        wait(window_);
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            std::vector<Request> requests = jobs_[i].requests_between(begun, now_);
            std::ranges::sort(requests, {}, &Request::length);
            const std::chrono::duration<double> median(
                requests.empty() ? 0 : requests[requests.size() / 2].length);
            hints[i].latency = std::chrono::duration_cast<std::chrono::nanoseconds>(median);
            const double interval = window_ / static_cast<double>(std::max<std::size_t>(requests.size(), 1));
            paces_.push_back({launch_rate(jobs_[i].samples_since(begun)),
                              std::clamp(6 * interval, 0.1, std::max(window_ / 2, 0.1))});
        }
        comparison_.scenarios = plan_scenarios(experiment_.programs, hints, experiment_.defaults);
        // Rehearsals: one shows how far ahead the background launches, and one lets Deft learn the programs.
        measure({time_sliced});
        measure({first_deft});
        comparison_.windows.clear();
        load_failures_ = 0;
        strangers_.clear();
    }

    /// Lets only the urgent programs run. Work that was queued without points since `unheld_since` cannot be
    /// stopped, so this waits until the background has launched nothing for longer than it then did.
    void pause_background(double unheld_since) {
        std::vector<double> stalls;
        for (Job& job : jobs_) {
            const bool had_no_points = job.orders && job.orders->mode == Mode::observe && !job.orders->paused;
            stalls.push_back(
                had_no_points && !job.program().urgent ? job.longest_stall_since(unheld_since) + 0.02 : 0);
            job.orders = Orders{mode_, {}, !job.program().urgent};
        }
        follow_jobs();
        const double begun = now_;
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            while (stalls[i] > 0 && now_ < begun + 10 * window_ &&
                   (now_ < begun + stalls[i] || jobs_[i].launches_since(now_ - stalls[i]) > 0)) {
                poll();
                queue_time_ = std::max(queue_time_, now_ - begun - stalls[i]);
            }
        }
    }

    /// Requests pile up while a program is paused or slowed. Until they are served, it works above its pace.
    void work_off_backlogs() {
        const double begun = now_;
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            auto& [usual, span] = paces_[i];
            const auto rate = [&, span = span] { return launch_rate(jobs_[i].samples_since(now_ - span)); };
            while (jobs_[i].program().urgent && (now_ < begun + span || rate() > 1.15 * usual)) {
                if (now_ > begun + 10 * (window_ + least_settling)) {
                    usual = launch_rate(jobs_[i].samples_since(now_ - window_));
                    comparison_.notes.push_back(
                        fmt::format("In round {}, {} did not return to its usual pace. Its load has grown, "
                                    "or it has a backlog "
                                    "that it cannot work off, and that is then in its figures.",
                                    comparison_.rounds + 1, printable(jobs_[i].program().name)));
                    break;
                }
                poll();
            }
        }
    }

    void measure(const Trial& trial) {
        const Scenario& scenario = comparison_.scenarios[trial.scenario];
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            // Without their deadlines, since Deft plans more warily after misses.
            jobs_[i].orders = trial.scenario < first_deft
                                  ? Orders{Mode::observe, {}, trial.only.value_or(i) != i}
                                  : Orders{mode_, scenario.choices[i]};
        }
        follow_jobs();
        // Points take room in the driver's queue. So until the work from the pause has left it, launches come
        // faster or slower than kernels finish.
        const bool background_runs = !trial.only || !jobs_[*trial.only].program().urgent;
        wait(std::max({least_settling, window_ / 8, background_runs ? queue_time_ : 0}));
        const double start = now_;
        wait(window_);
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            if (trial.only.value_or(i) == i) {
                comparison_.windows.push_back({i, trial.scenario, comparison_.rounds, start, now_,
                                               launch_rate(jobs_[i].samples_since(start))});
            }
            double& shortest = comparison_.results[i].longest_run;
            if (trial.scenario >= first_deft && (shortest == 0 || jobs_[i].longest_run < shortest)) {
                shortest = jobs_[i].longest_run;
            }
        }
        pause_background(start);
        work_off_backlogs();
    }

    void measure_round(const std::vector<Trial>& trials, double end) {
        const double begun = now_;
        for (const Trial& trial : trials) {
            progress_.show(fmt::format("Round {} of {}", comparison_.rounds + 1, experiment_.rounds),
                           fmt::format(", about {:.0f} s left: {}{}", std::max(end - now_, 1.0),
                                       trial.only ? jobs_[*trial.only].program().name + " " : "",
                                       comparison_.scenarios[trial.scenario].title));
            measure(trial);
        }
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            if (jobs_[i].launches_since(begun) == 0) {
                fail_for_no_work(
                    i, "has stopped using the GPU; it must repeat its work until deft compare stops it");
            }
        }
    }

    /// From the fourth on, it starts no round that would end after `limit`.
    void measure_rounds(double limit) {
        std::vector<Trial> trials;
        trials.reserve(jobs_.size() + most_scenarios);
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            trials.push_back({alone, i});
        }
        for (std::size_t scenario = time_sliced; scenario < comparison_.scenarios.size(); ++scenario) {
            trials.push_back({scenario});
        }
        const double begun = now_;
        for (std::size_t& done = comparison_.rounds; done < experiment_.rounds; ++done) {
            const double each = done > 0 ? (now_ - begun) / static_cast<double>(done)
                                         : experiment_.duration / static_cast<double>(experiment_.rounds);
            if (done >= 3 && now_ + each > limit) {
                comparison_.notes.push_back(fmt::format(
                    "Only {} rounds fitted into the --duration, since changing between scenarios took long.",
                    done));
                break;
            }
            measure_round(trials, now_ + each * static_cast<double>(experiment_.rounds - done));
            std::ranges::rotate(trials, trials.begin() + 1);  // So that a drift favours no scenario.
        }
    }

    void add_results() {
        std::vector<std::string>& notes = comparison_.notes;
        for (Window& window : comparison_.windows) {
            window.requests = jobs_[window.program].requests_between(window.start, window.end);
        }
        for (std::size_t i = 0; i < jobs_.size(); ++i) {
            comparison_.results[i].gpus.assign(jobs_[i].gpus.begin(), jobs_[i].gpus.end());
            if (jobs_[i].lost_requests > 0) {
                notes.push_back(fmt::format("{} requests of {} came too fast to be read, and are left out.",
                                            jobs_[i].lost_requests, printable(jobs_[i].program().name)));
            }
        }
        if (load_failures_ > 0 && comparison_.rounds > 0) {
            notes.push_back(fmt::format("A load failed {} times during the rounds, and was started again.",
                                        load_failures_));
        }
        if (!strangers_.empty()) {
            notes.push_back(
                fmt::format("Other processes used the GPU meanwhile: {}.", fmt::join(strangers_, ", ")));
        }
    }

    struct Pace {
        double launch_rate = 0;
        double span = 0;  ///< Long enough to tell a higher rate.
    };

    const Experiment& experiment_;
    Mode mode_;
    double window_;          ///< For how long each trial is measured.
    double now_ = 0;         ///< Of the latest sample.
    double queue_time_ = 0;  ///< The longest that a background program has gone on launching after a pause.
    Progress progress_;
    // For each program.
    std::vector<Job> jobs_;
    std::vector<Child> children_;
    std::vector<Pace> paces_;

    std::vector<Load> loads_;
    unsigned load_failures_ = 0;
    std::set<std::string> strangers_;  ///< The names of busy processes that belong to no program.
    Comparison comparison_;
};

}  // namespace

Comparison run_rounds(const Experiment& experiment) {
    Session session(experiment);
    Comparison comparison;
    try {
        comparison = session.run();
    } catch (...) {
        session.stop();
        throw;
    }
    session.stop();
    return comparison;
}

}  // namespace deft::cli::compare
