#include "report/opencl.hpp"

namespace deft::report {
namespace {

struct Rule {
    OpenclCause cause;
    std::uint64_t least_count;
    bool must_cost_time;
    OpenclCauseText text;
};

constexpr std::array rules{
    // However quick the calls were: a vendor may do the move later, on the device's time.
    Rule{OpenclCause::moving_buffers,
         8,
         false,
         {"moving_buffers", "A buffer or its sub-buffers move between devices", "enqueues",
          "Give each device buffers of its own, not sub-buffers of a shared one. Make shared inputs "
          "CL_MEM_READ_ONLY."}},
    Rule{OpenclCause::blocking_transfers,
         8,
         true,
         {"blocking_transfers", "Blocking transfers keep the host from queueing work ahead", "transfers",
          "Pass CL_FALSE to reads, writes and maps, and wait for an event only when you need the data."}},
    Rule{OpenclCause::compilation,
         1,
         true,
         {"compilation", "Kernels are compiled at first use", "late builds and first launches",
          "Build all programs and launch each kernel once before the work that matters, or load saved "
          "binaries."}},
    Rule{OpenclCause::one_thread,
         2,
         true,
         {"one_thread", "One thread feeds many devices, so each waits for the calls to the others", "devices",
          "Give each device a thread of its own."}},
};

}  // namespace

std::vector<OpenclFinding> find_opencl_causes(const Recording& recording) {
    using Seconds = std::chrono::duration<double>;
    const double working = Seconds(recording.opencl.working_time).count();
    std::vector<OpenclFinding> findings;
    for (const Rule& rule : rules) {
        const CallTally& tally = recording.opencl.causes.at(static_cast<std::size_t>(rule.cause));
        const double seconds = std::max(Seconds(tally.time).count(), 0.0);
        if (tally.count >= rule.least_count &&
            (!rule.must_cost_time || seconds >= std::max(working / 10, 0.01))) {
            findings.push_back({recording.pid, &rule.text, tally.count, seconds, working});
        }
    }
    return findings;
}

}  // namespace deft::report
