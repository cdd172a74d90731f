#include "scheduler/neighbours.hpp"

#include <algorithm>
#include <stdexcept>

#include "shm/table/gates.hpp"
#include "shm/table/inspect.hpp"

namespace deft::scheduler {

using shm::Status;

void Neighbours::check(std::chrono::nanoseconds now) {
    const bool is_due = now >= next_look_;
    const Status status = membership_.status();
    try {
        if (is_due) {
            next_look_ = now + std::chrono::seconds(1);
            warn_of_other_releases();
        }
        // It matters only between deadlines. The first sign of it is acted on at once.
        if (status.is(Status::has_deadline) && membership_.gate().outranked() &&
            (is_due || !status.is(Status::spans_gpus)) &&
            membership_.set_flag(Status::spans_gpus, job_works_elsewhere())) {
            shm::settle_all_gates(membership_.table());
        }
    } catch (const std::runtime_error& error) {  // Their own members report such faults.
        log(LogLevel::debug, "cannot look at the other tables: {}", error.what());
    }
}

void Neighbours::warn_of_other_releases() {
    if (warn_.has_warned()) {
        return;
    }
    for (const shm::TableFile& table : shm::find_other_releases(dir_)) {
        if (table.gpu_uuid == uuid_) {
            warn_("{}", shm::other_release_text(table));
        }
    }
}

bool Neighbours::job_works_elsewhere() const {
    const std::uint64_t job = membership_.control().job.load(std::memory_order_relaxed);
    const auto is_at_work = [job](const shm::MemberInfo& member) {
        return member.job == job && member.bursts > 0;
    };
    return std::ranges::any_of(shm::find_tables(dir_), [&](const shm::TableFile& table) {
        return table.gpu_uuid != uuid_ && std::ranges::any_of(shm::read_members(table.path), is_at_work);
    });
}

}  // namespace deft::scheduler
