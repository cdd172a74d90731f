// A look at who has work, and who has had, cheap enough to take hundreds of times a second.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "shm/file/shared_file.hpp"
#include "shm/table/layout.hpp"

namespace deft::shm {

/// A slot's latest owner, who may have left. For a moment, a new generation may show the earlier owner.
struct SlotSample {
    std::uint32_t slot = 0;
    std::uint32_t generation = 0;
    bool active = false;  ///< It goes by heartbeats, so one that was killed stays so for a tenth of a second.
    bool may_run = false;  ///< It is active, and its gate is open.
    std::chrono::nanoseconds gpu_time{0};
    // As in MemberInfo.
    std::uint32_t pid = 0;
    std::uint64_t pid_namespace = 0;
    std::uint32_t uid = 0;
    std::chrono::nanoseconds predecessor_gpu_time{0};  ///< The final count of the generation before.
};

/// What holds for any of some members of one job.
struct JobSample {
    bool has_members = false;
    bool has_worked = false;
    bool has_collectives = false;
    bool in_collective = false;  ///< It is held, and waits for its peers to catch up.
};

/// Adds the job's live members in this table, but for the one in slot `except`.
void sample_job(const Table& table, std::uint64_t job, std::chrono::nanoseconds now, JobSample& sample,
                std::uint32_t except = slot_count);

class TableWatch {
public:
    /// Needs only read access. Throws std::runtime_error.
    explicit TableWatch(const std::string& path);

    [[nodiscard]] std::vector<SlotSample> sample() const;

    [[nodiscard]] bool has_member_that_swaps() const;

    void sample_job(std::uint64_t job, std::chrono::nanoseconds now, JobSample& sample) const {
        shm::sample_job(*table_, job, now, sample);
    }

private:
    Mapping<Table> table_;
};

}  // namespace deft::shm
