#include "cli/compare/jobs.hpp"

#include <unistd.h>

#include <algorithm>

#include "cli/common/failure.hpp"
#include "cli/common/value_text.hpp"
#include "cli/set/changes.hpp"
#include "config/job.hpp"
#include "shm/table/layout.hpp"

namespace deft::cli::compare {
namespace {

bool is_tuned(const shm::MemberInfo& member, const Orders& orders) {
    const auto wanted = shm::Tuning::of(orders.mode, orders.choice.spacing, orders.choice.slo);
    const shm::Tuning& tuning = member.tuning;
    return tuning.wanted_mode() == orders.mode && tuning.spacing() == wanted.spacing() &&
           tuning.slo() == wanted.slo();
}

void give_orders(const Gpu& gpu, const shm::MemberInfo& seen, const Orders& orders) {
    if (is_tuned(seen, orders) && (seen.terms.paused != 0) == orders.paused) {
        return;
    }
    shm::change_member(gpu.table.path, seen, [&](const shm::MemberInfo& member) {
        Process process{member, {member.pid, ::geteuid()}, {}};
        process.member.terms = claim_settings(process, shm::Setting::pause);
        process.member.terms.paused = orders.paused ? 1 : 0;
        process.member.terms = process.member.terms.sealed();  // The next call writes these too.
        change_process({&gpu, &process},
                       {.mode = orders.mode, .spacing = orders.choice.spacing, .slo = orders.choice.slo},
                       Reach::process);
    });
}

}  // namespace

Job::Job(Program program, std::string label, const Orders& first)
    : program_(std::move(program)),
      label_(std::move(label)),
      id_(job_with_label(label_, ::geteuid())),
      first_(first) {}

void Job::check_settings(const Process& process) const {
    const shm::MemberInfo& member = process.member;
    // One that joins a table for the second time may bring its latest orders along.
    if (member.priority != program_.priority ||
        !(is_tuned(member, first_) || is_tuned(member, orders.value_or(first_)))) {
        throw Failure(
            ExitCode::failure,
            fmt::format("{} sets its own priority, deadline, mode or spacing, so the settings that are "
                        "measured would not be those that it runs with. Take `deft run` and those "
                        "variables out of its command, and put --priority or --slo after the command",
                        program_.name));
    }
}

void Job::take_counts(const Gpu& gpu, const shm::MemberInfo& member, Counts& counts) {
    using std::chrono::microseconds;
    const std::uint64_t launches = member.launches + member.graph_launches;
    if (launches > counts.launches) {
        launches_ += static_cast<double>(launches - counts.launches);
        gpus.insert(gpu.table.gpu_uuid);
    }
    counts.launches = launches;
    if (const shm::Forecast& forecast = member.forecast; forecast.launches != 0) {
        hint.spacing = microseconds(forecast.spacing_us);
        hint.p99_delay = microseconds(forecast.p99_delay_us);
        longest_run = in_seconds(microseconds(forecast.stopping_time_us));
    }
    if (!program_.urgent) {
        return;
    }
    if (member.slot >= shm::slots_with_log) {
        throw Failure(ExitCode::failure,
                      fmt::format("cannot see the requests of {}, since only the first {} processes on a GPU "
                                  "record theirs; try again when fewer use it",
                                  program_.name, shm::slots_with_log));
    }
    if (const auto recent = shm::read_requests(gpu.table.path, member, counts.requests)) {
        counts.requests = recent->count;
        lost_requests += recent->lost;
        for (const shm::RequestRecord& request : recent->requests) {
            requests_.push_back({in_seconds(request.start), in_seconds(request.length),
                                 in_seconds(request.gpu_time), static_cast<double>(request.bursts)});
        }
    }
}

void Job::follow(const Survey& survey, double now) {
    on_gpu_ = false;
    for (const Gpu& gpu : survey.gpus) {
        for (const Process& process : gpu.processes) {
            if (!has(process)) {
                continue;
            }
            on_gpu_ = true;
            const shm::MemberInfo& member = process.member;
            const auto [entry, is_new] =
                members_.try_emplace({gpu.table.gpu_uuid, member.slot, member.generation});
            if (is_new) {
                check_settings(process);
            }
            take_counts(gpu, member, entry->second);
            if (orders) {
                give_orders(gpu, member, *orders);
            }
        }
    }
    samples_.push_back({now, launches_});
}

std::span<const Sample> Job::samples_since(double time) const {
    return {std::ranges::lower_bound(samples_, time, {}, &Sample::time), samples_.end()};
}

double Job::launches_since(double time) const {
    const auto samples = samples_since(time);
    return samples.empty() ? 0 : launches_ - samples.front().launches;
}

double Job::longest_stall_since(double time) const {
    double longest = 0;
    Sample changed{time, -1};
    for (const Sample& sample : samples_since(time)) {
        longest = std::max(longest, sample.time - changed.time);
        changed = sample.launches != changed.launches ? sample : changed;
    }
    return longest;
}

std::vector<Request> Job::requests_between(double start, double end) const {
    std::vector<Request> found;
    std::ranges::copy_if(requests_, std::back_inserter(found), [=](const Request& request) {
        return request.start < end && request.start + request.length > start;
    });
    std::ranges::sort(found, {}, &Request::start);
    return found;
}

}  // namespace deft::cli::compare
