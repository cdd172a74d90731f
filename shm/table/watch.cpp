#include "shm/table/watch.hpp"

#include "policy/liveness.hpp"
#include "shm/file/clock.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/room.hpp"
#include "shm/table/table_file.hpp"

namespace deft::shm {

void sample_job(const Table& table, std::uint64_t job, std::chrono::nanoseconds now, JobSample& sample,
                std::uint32_t except) {
    constexpr auto relaxed = std::memory_order_relaxed;  // The next look puts a stale word right.
    for (std::uint32_t index = 0, used = table.slots_used(); index < used; ++index) {
        const Control& control = table.controls[index];
        const Status status{control.status.load(relaxed)};
        if (index != except && status.is(Status::member) && control.job.load(relaxed) == job &&
            policy::heard_within(age(control.heartbeat.load(relaxed), now), policy::stopped_after)) {
            sample.has_members = true;
            sample.has_worked |= control.burst_since.load(relaxed) != 0;
            sample.has_collectives |= control.has_collectives.load(relaxed) != 0;
            sample.in_collective |= status.is(Status::in_collective);
        }
    }
}

TableWatch::TableWatch(const std::string& path) : table_(OpenTable(path, Access::read).map()) {}

std::vector<SlotSample> TableWatch::sample() const {
    constexpr auto relaxed = std::memory_order_relaxed;  // The next sample puts a stale word right.
    const std::chrono::nanoseconds time = now();
    std::vector<SlotSample> slots;
    for (std::uint32_t index = 0; index < table_->slots_used(); ++index) {
        const Control& control = table_->controls[index];
        const Statistics& statistics = table_->statistics[index];
        // Acquire: a new generation comes with its predecessor's final count.
        const Status status{control.status.load(std::memory_order_acquire)};
        const bool active =
            status.is(Status::member) && status.is(Status::in_burst) &&
            policy::heard_within(age(control.heartbeat.load(relaxed), time), policy::stopped_after);
        slots.push_back({index, status.generation(), active,
                         active && Gate{control.gate.load(relaxed)}.open(),
                         stored_time(statistics.gpu_time_ns.load(relaxed)), statistics.pid.load(relaxed),
                         statistics.pid_namespace.load(relaxed), statistics.uid.load(relaxed),
                         stored_time(statistics.predecessor_gpu_time_ns.load(relaxed))});
    }
    return slots;
}

bool TableWatch::has_member_that_swaps() const {
    return any_member_is(*table_, Status::swaps, slot_count);
}

}  // namespace deft::shm
