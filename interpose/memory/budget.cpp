#include "interpose/memory/budget.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace deft::memory {
namespace {

template <typename Action>
void for_each_in_use(const std::vector<std::weak_ptr<Source>>& sources, Action action) {
    for (const auto& each : sources) {
        if (const auto source = each.lock(); source != nullptr && source->ever_charged) {
            action(*source);
        }
    }
}

void refresh(Source& source) {
    if (source.retention.measure) {
        source.held = source.retention.measure().value_or(source.held);
    }
}

}  // namespace

Charge::Charge(std::shared_ptr<Source> source, std::uint64_t bytes)
    : source_(std::move(source)), bytes_(bytes) {
    source_->charged += bytes_;
}

Charge::~Charge() {
    source_->charged -= bytes_;
}

std::uint64_t Budget::room() {
    const std::lock_guard lock(mutex_);
    return limit_ - std::min(limit_, measure());
}

std::shared_ptr<Source> Budget::add_source(Retention retention) {
    auto source = std::make_shared<Source>();
    source->retention = std::move(retention);
    const std::lock_guard lock(mutex_);
    std::erase_if(sources_, [](const auto& each) { return each.expired(); });
    sources_.push_back(source);
    return source;
}

Retention Budget::close(Source& source) {
    const std::lock_guard lock(mutex_);
    if (source.retention.trim) {
        source.retention.trim();
    }
    refresh(source);
    return std::exchange(source.retention, {});
}

void Budget::open(Source& source, Retention retention) {
    const std::lock_guard lock(mutex_);
    source.retention = std::move(retention);
}

SharedCharge Budget::charge(std::uint64_t bytes, const std::shared_ptr<Source>& source) {
    constexpr std::chrono::seconds longer_than_a_trial{3};
    std::unique_lock lock(mutex_);
    SharedCharge charge;
    trial_ended_.wait_for(lock, longer_than_a_trial, [&] {
        charge = try_charge(bytes, source);
        return charge != nullptr || trials_ == 0;
    });
    return charge;
}

Budget::Trial::Trial(Budget& budget) : budget_(budget) {
    const std::lock_guard lock(budget_.mutex_);
    ++budget_.trials_;
}

Budget::Trial::~Trial() {
    const std::lock_guard lock(budget_.mutex_);
    --budget_.trials_;
    budget_.trial_ended_.notify_all();
}

SharedCharge Budget::try_charge(std::uint64_t bytes, const std::shared_ptr<Source>& source) {
    std::uint64_t charged = 0;
    for_each_in_use(sources_, [&charged](const Source& each) { charged += each.charged; });
    if (bytes > limit_ - charged) {  // No trimming can help, so the sources keep their caches.
        return nullptr;
    }
    const auto& from = source != nullptr ? source : direct_;
    from->ever_charged = true;
    const auto charge = std::make_shared<const Charge>(from, bytes);
    return fit() ? charge : nullptr;
}

bool Budget::enforce() {
    const std::lock_guard lock(mutex_);
    return fit();
}

std::uint64_t Budget::measure() {
    std::uint64_t used = 0;
    for_each_in_use(sources_, [&used](Source& source) {
        refresh(source);
        used += std::max(source.held, source.charged.load());
    });
    return used;
}

bool Budget::fit() {
    if (measure() <= limit_) {
        return true;
    }
    for_each_in_use(sources_, [](const Source& source) {
        if (source.retention.trim && source.held > source.charged) {
            source.retention.trim();
        }
    });
    return measure() <= limit_;
}

}  // namespace deft::memory
