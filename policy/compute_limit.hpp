// A compute limit. All who share one keep a single time: that at which their work so far is paid for. Work
// moves it on by its cost divided by the limit, and their gates are closed while it lies ahead.
#pragma once

#include <algorithm>
#include <chrono>

namespace deft::policy {

/// How often a running member pays, and so about how long it runs between two rests.
inline constexpr std::chrono::milliseconds limit_step{2};

/// The GPU time that idleness saves up, so that a short request of a service is not slowed.
inline constexpr std::chrono::milliseconds limit_savings{20};

/// Any more debt is forgiven, so that damage to a table cannot close a gate for good.
inline constexpr std::chrono::seconds longest_limit_rest{60};

constexpr bool is_plausible_payment(std::chrono::nanoseconds paid_until, std::chrono::nanoseconds now) {
    return paid_until <= now + longest_limit_rest + std::chrono::seconds(1);  // Its writer's clock was later.
}

/// The new time, which is above zero. `limit` is a fraction above zero.
constexpr std::chrono::nanoseconds pay(std::chrono::nanoseconds paid_until, std::chrono::nanoseconds cost,
                                       double limit, std::chrono::nanoseconds now) {
    using std::chrono::nanoseconds;
    const auto price = [limit](nanoseconds time) {
        return std::chrono::duration_cast<nanoseconds>(std::min<nanoseconds>(time, longest_limit_rest) /
                                                       limit);
    };
    return std::clamp<nanoseconds>(std::max(paid_until, now - cost - price(limit_savings)) + price(cost),
                                   nanoseconds(1), now + longest_limit_rest);
}

}  // namespace deft::policy
