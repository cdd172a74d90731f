// A demand as the table holds it.
#pragma once

#include <algorithm>
#include <chrono>

#include "predictor/workload.hpp"
#include "shm/table/notices.hpp"

namespace deft::scheduling {

inline shm::DemandNotice to_notice(const predictor::Demand& demand) {
    shm::DemandNotice notice;
    notice.rate_millihertz = shm::to_thousandths(demand.rate_hz);
    notice.latency_us = shm::to_micros(demand.latency);
    notice.switch_us = shm::to_micros(demand.switch_cost);
    notice.switch_measured = demand.switch_measured ? 1 : 0;
    notice.deadline_us = shm::to_micros(demand.deadline.value_or(std::chrono::nanoseconds(0)));
    notice.trust_thousandths = shm::to_thousandths(demand.trust);
    return notice;
}

inline predictor::Demand from_notice(const shm::DemandNotice& notice) {
    using std::chrono::microseconds;
    predictor::Demand demand;
    demand.rate_hz = notice.rate_millihertz / 1000.0;
    demand.latency = microseconds(notice.latency_us);
    demand.switch_cost = microseconds(notice.switch_us);
    demand.switch_measured = notice.switch_measured != 0;
    if (notice.deadline_us != 0) {
        demand.deadline = microseconds(notice.deadline_us);
    }
    demand.trust = std::min(notice.trust_thousandths / 1000.0, 1.0);
    return demand;
}

}  // namespace deft::scheduling
