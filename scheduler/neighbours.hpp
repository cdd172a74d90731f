#pragma once

#include <chrono>
#include <string>
#include <utility>

#include "shm/table/membership.hpp"
#include "support/log.hpp"

namespace deft::scheduler {

/// Looks at the other tables in the folder: those of other GPUs, and those of other releases of Deft.
class Neighbours {
public:
    Neighbours(const shm::Membership& membership, std::string dir, std::string uuid)
        : membership_(membership), dir_(std::move(dir)), uuid_(std::move(uuid)) {}

    /// For the planner's thread, ten times a second.
    void check(std::chrono::nanoseconds now);

private:
    void warn_of_other_releases();
    [[nodiscard]] bool job_works_elsewhere() const;

    const shm::Membership& membership_;
    std::string dir_;
    std::string uuid_;
    std::chrono::nanoseconds next_look_{0};
    WarnOnce warn_;
};

}  // namespace deft::scheduler
