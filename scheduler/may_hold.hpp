#pragma once

#include "predictor/planner.hpp"
#include "shm/table/control.hpp"

namespace deft::scheduler {

/// Whether the requests of the first member close the gate of the second.
inline bool may_hold(shm::Status first, shm::Status second) {
    return !first.is(shm::Status::observes) && !second.is(shm::Status::observes) &&
           predictor::preempts(first.priority(), second.priority(), first.is(shm::Status::has_deadline));
}

}  // namespace deft::scheduler
