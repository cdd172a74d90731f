#include "policy/gap_bridge.hpp"

#include <algorithm>

namespace deft::policy {
namespace {

// The weight of the past: about the last 32 gaps count.
constexpr double retained = 1.0 - 1.0 / 32;

}  // namespace

void GapBridge::observe(std::chrono::nanoseconds gap, std::chrono::nanoseconds penalty) {
    const double gap_us = std::chrono::duration<double, std::micro>(gap).count();
    const double penalty_us = std::chrono::duration<double, std::micro>(penalty).count();
    for (std::size_t i = 0; i < candidates_us.size(); ++i) {
        const double bridge_us = candidates_us[i];
        const double cost_us = gap_us < bridge_us ? gap_us : bridge_us + penalty_us;
        costs_us_[i] = costs_us_[i] * retained + cost_us;
    }
    const auto cheapest = std::min_element(costs_us_.begin(), costs_us_.end()) - costs_us_.begin();
    length_ = std::chrono::microseconds(candidates_us[static_cast<std::size_t>(cheapest)]);
}

}  // namespace deft::policy
