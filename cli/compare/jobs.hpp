// The programs of a comparison as the tables show them, and the changing of their settings. Each program is
// a job, which may have any number of processes on any number of GPUs, and may start more at any time.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "cli/common/survey.hpp"
#include "cli/compare/comparison.hpp"

namespace deft::cli::compare {

/// How all of a job's processes are to run.
struct Orders {
    Mode mode = Mode::automatic;
    Choice choice{};
    bool paused = false;
};

class Job {
public:
    /// `first` are the settings with which it is started.
    Job(Program program, std::string label, const Orders& first);

    /// Takes one sample, and gives the orders to those of its processes that lack them. Throws Failure if
    /// one of them has settings of its own, and std::runtime_error if one may not be changed.
    void follow(const Survey& survey, double now);

    [[nodiscard]] const Program& program() const { return program_; }
    /// Its DEFT_JOB_ID.
    [[nodiscard]] const std::string& label() const { return label_; }
    [[nodiscard]] bool has(const Process& process) const { return process.member.job == id_; }
    [[nodiscard]] bool is_on_gpu() const { return on_gpu_; }

    [[nodiscard]] std::span<const Sample> samples_since(double time) const;
    [[nodiscard]] double launches_since(double time) const;
    /// The longest time since then in which it launched nothing.
    [[nodiscard]] double longest_stall_since(double time) const;
    /// Those that ran at any moment between the two, in the order of their starts.
    [[nodiscard]] std::vector<Request> requests_between(double start, double end) const;

    std::optional<Orders> orders;  ///< Without any, its processes are left as they are.

    // What follow() has seen.
    std::set<std::string> gpus;
    Hint hint;
    double longest_run = 0;  ///< The latest that its predictor gave.
    std::uint64_t lost_requests = 0;

private:
    struct Counts {
        std::uint64_t launches = 0;
        std::uint64_t requests = 0;
    };

    void check_settings(const Process& process) const;
    void take_counts(const Gpu& gpu, const shm::MemberInfo& member, Counts& counts);

    Program program_;
    std::string label_;
    std::uint64_t id_;
    Orders first_;
    bool on_gpu_ = false;
    std::map<std::tuple<std::string, std::uint32_t, std::uint32_t>, Counts>
        members_;  ///< By GPU, slot, generation.
    double launches_ = 0;
    std::vector<Sample> samples_;
    std::vector<Request> requests_;
};

}  // namespace deft::cli::compare
