#include "policy/min_share.hpp"

#include <algorithm>

namespace deft::policy {

using std::chrono::nanoseconds;
using Seconds = std::chrono::duration<double>;

constexpr std::chrono::seconds window{1};

nanoseconds turn_charge(nanoseconds work, nanoseconds length) {
    return std::max(work, length / 3);
}

nanoseconds turn_period(nanoseconds charge, double share) {
    // Bounded, so that a damaged charge or one very long kernel cannot starve everybody.
    constexpr Seconds longest_period{5};
    return std::chrono::duration_cast<nanoseconds>(std::min(Seconds(charge) / share, longest_period));
}

void ShareLedger::record(const Usage& usage) {
    latest_ = usage;
    if (recorded_ == 0 || usage.at - history_[(recorded_ - 1) % steps].at >= step) {
        history_[recorded_++ % steps] = usage;
    }
}

bool ShareLedger::owed(double share) const {
    Usage start = latest_;
    for (std::size_t age = 1; age <= std::min(recorded_, steps) && latest_.at - start.at < window; ++age) {
        start = history_[(recorded_ - age) % steps];
    }
    const Seconds span = std::max<nanoseconds>(latest_.at - start.at, window);
    return latest_.work - start.work < share * span &&
           latest_.waiting - start.waiting > std::min(0.5, 1 - share) * span;
}

}  // namespace deft::policy
