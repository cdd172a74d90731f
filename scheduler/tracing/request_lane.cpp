#include "scheduler/tracing/request_lane.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "support/text.hpp"

namespace deft::scheduler {
namespace {

std::string_view cause_of_miss(const predictor::Request& request) {
    if (request.running_time() + request.host > request.missed_deadline) {
        return "own work";
    }
    if (request.waited.count() > 0) {
        return "held";
    }
    if (!request.beside) {
        return "own work";
    }
    return request.contended && !request.time_sliced ? "running kernel" : "time-sliced";
}

}  // namespace

void RequestLane::collect(const WorkTracker::Log& log, std::string& out, std::string& labels) {
    const std::uint64_t fresh = log.total - std::exchange(seen_, log.total);
    for (const predictor::Request& request :
         std::span(log.bursts).last(std::min<std::size_t>(fresh, log.bursts.size()))) {
        if (request.bursts == 1 && !request.missed()) {
            continue;
        }
        if (!std::exchange(labelled_, true)) {
            for (std::string* text : {&labels, &out}) {
                lane_.label(*text, fmt::format("device {} requests", device_));
            }
        }
        if (request.missed()) {
            lane_.mark(out, "deadline missed", request.start + request.missed_deadline,
                       details_of_miss(request));
        }
        lane_.add(out, request.start, request.end());
    }
}

std::string RequestLane::details_of_miss(const predictor::Request& request) const {
    const auto ms = [](std::chrono::duration<double, std::milli> time) { return time.count(); };
    std::string details = fmt::format(
        R"("cause":"{}","deadline_ms":{:.3f},"length_ms":{:.3f},"gpu_ms":{:.3f},"host_ms":{:.3f},"held_ms":{:.3f})",
        cause_of_miss(request), ms(request.missed_deadline), ms(request.length), ms(request.gpu_time),
        ms(request.host), ms(request.waited));
    if (request.beside) {
        const shm::Statistics& other = membership_.table().statistics[*request.beside];
        details += fmt::format(R"(,"beside_name":{},"beside_pid":{})", in_quotes(other.name.load()),
                               other.pid.load(std::memory_order_relaxed));
        if (const std::string kernel = other.obstacle.load(); !kernel.empty()) {
            details += R"(,"beside_kernel":)" + in_quotes(kernel);
        }
    }
    return details;
}

}  // namespace deft::scheduler
