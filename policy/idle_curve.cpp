#include "policy/idle_curve.hpp"

#include <algorithm>

namespace deft::policy {

using std::chrono::nanoseconds;

void IdleCurve::add(std::uint64_t launch, nanoseconds time) {
    if (launch == 0) {
        count_ = 0;
        stride_ = 1;
    }
    if (launch != count_ * stride_) {
        return;
    }
    if (count_ == capacity) {
        count_ /= 2;
        stride_ *= 2;
        for (std::size_t index = 1; index < count_; ++index) {
            times_[index] = times_[2 * index];
        }
    }
    times_[count_++] = time;
}

nanoseconds IdleCurve::at(std::uint64_t launch) const {
    const std::uint64_t index = (launch + stride_ - 1) / stride_;
    return index < count_ ? times_[index] : nanoseconds(0);
}

void IdleCurve::learn_time_left(const IdleCurve& seen, nanoseconds total) {
    const IdleCurve known = *this;
    count_ = seen.count_;
    stride_ = seen.stride_;
    for (std::size_t index = 0; index < count_; ++index) {
        const nanoseconds before = known.at(index * stride_);
        const nanoseconds left = total - seen.times_[index];
        times_[index] = std::min(left, before + (left - before) / 4);
    }
}

}  // namespace deft::policy
