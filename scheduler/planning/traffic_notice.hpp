// A process's requests, in the form in which the table holds them.
#pragma once

#include <algorithm>
#include <chrono>

#include "predictor/workload.hpp"
#include "shm/table/notices.hpp"

namespace deft::scheduler {

inline shm::TrafficNotice to_notice(const predictor::Traffic& traffic) {
    shm::TrafficNotice notice;
    notice.rate_millihertz = shm::to_thousandths(traffic.rate_hz);
    notice.latency_us = shm::to_micros(traffic.latency);
    notice.switch_us = shm::to_micros(traffic.switch_cost);
    notice.switch_measured = traffic.switch_measured ? 1 : 0;
    notice.deadline_us = shm::to_micros(traffic.deadline.value_or(std::chrono::nanoseconds(0)));
    notice.trust_thousandths = shm::to_thousandths(traffic.trust);
    notice.taken_us = shm::to_micros(traffic.taken);
    notice.bursts = traffic.bursts;
    return notice;
}

inline predictor::Traffic from_notice(const shm::TrafficNotice& notice) {
    using std::chrono::microseconds;
    predictor::Traffic traffic;
    traffic.rate_hz = notice.rate_millihertz / 1000.0;
    traffic.latency = microseconds(notice.latency_us);
    traffic.switch_cost = microseconds(notice.switch_us);
    traffic.switch_measured = notice.switch_measured != 0;
    if (notice.deadline_us != 0) {
        traffic.deadline = microseconds(notice.deadline_us);
    }
    traffic.trust = std::min(notice.trust_thousandths / 1000.0, 1.0);
    traffic.taken = microseconds(notice.taken_us);
    traffic.bursts = std::clamp(notice.bursts, 1U, predictor::most_bursts);
    return traffic;
}

}  // namespace deft::scheduler
