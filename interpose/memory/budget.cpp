#include "interpose/memory/budget.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace deft::memory {
namespace {

/// `action` may release the lock: the source that it is given cannot expire, so its node stays.
template <typename Action>
void for_each_in_use(const std::list<std::weak_ptr<Source>>& sources, Action action) {
    for (const auto& each : sources) {
        if (const auto source = each.lock(); source != nullptr && source->ever_charged) {
            action(*source);
        }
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
    Lock lock(mutex_);
    measure(lock);
    return limit_ - std::min(limit_, used());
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
    Lock lock(mutex_);
    visit(source, true, lock);
    source.closed = true;
    ended_.wait(lock, [&source] { return source.visitors == 0; });
    return std::exchange(source.retention, {});
}

void Budget::open(Source& source, Retention retention) {
    const std::lock_guard lock(mutex_);
    source.retention = std::move(retention);
    source.closed = false;
}

SharedCharge Budget::charge(std::uint64_t bytes, const std::shared_ptr<Source>& source) {
    constexpr std::chrono::seconds longer_than_a_trial{3};
    const auto deadline = std::chrono::steady_clock::now() + longer_than_a_trial;
    Lock lock(mutex_);
    for (;;) {
        // A trial that ends during the attempt may have been measured at its largest.
        const auto one_has_ended = [this, before = trials_ended_] { return trials_ended_ != before; };
        SharedCharge charge = try_charge(bytes, source, lock);
        if (charge != nullptr || (trials_ == 0 && !one_has_ended()) ||
            std::chrono::steady_clock::now() >= deadline) {
            return charge;
        }
        ended_.wait_until(lock, deadline, one_has_ended);
    }
}

Budget::Trial::Trial(Budget& budget) : budget_(budget) {
    const std::lock_guard lock(budget_.mutex_);
    ++budget_.trials_;
}

Budget::Trial::~Trial() {
    const std::lock_guard lock(budget_.mutex_);
    --budget_.trials_;
    ++budget_.trials_ended_;
    budget_.ended_.notify_all();
}

SharedCharge Budget::try_charge(std::uint64_t bytes, const std::shared_ptr<Source>& source, Lock& lock) {
    const auto& from = source != nullptr ? source : direct_;
    from->ever_charged = true;
    measure(lock);
    for (const bool trims : {false, true}) {
        if (trims) {
            trim(lock);
        }
        std::uint64_t charged = 0;
        for_each_in_use(sources_, [&charged](const Source& each) { charged += each.charged; });
        if (bytes > limit_ - charged) {  // No trimming can help, so the sources keep their caches.
            break;
        }
        // One that does not fit is gone before the lock is released, so it refuses nobody else.
        if (auto charge = std::make_shared<const Charge>(from, bytes); used() <= limit_) {
            return charge;
        }
    }
    return nullptr;
}

bool Budget::enforce() {
    Lock lock(mutex_);
    measure(lock);
    if (used() > limit_) {
        trim(lock);
    }
    return used() <= limit_;
}

void Budget::visit(Source& source, bool trims, Lock& lock) {
    if (source.closed || !source.retention.measure) {
        return;
    }
    ++source.visitors;
    if (trims && source.retention.trim) {
        lock.unlock();
        source.retention.trim();
        lock.lock();
    }
    const std::uint64_t number = ++source.measurements;
    lock.unlock();
    const std::optional<std::uint64_t> held = source.retention.measure();
    lock.lock();
    if (held && number > source.held_from) {
        source.held = *held;
        source.held_from = number;
    }
    --source.visitors;
    ended_.notify_all();
}

void Budget::measure(Lock& lock) {
    for_each_in_use(sources_, [&](Source& source) { visit(source, false, lock); });
}

void Budget::trim(Lock& lock) {
    for_each_in_use(sources_, [&](Source& source) { visit(source, source.held > source.charged, lock); });
}

std::uint64_t Budget::used() const {
    std::uint64_t bytes = 0;
    for_each_in_use(
        sources_, [&bytes](const Source& source) { bytes += std::max(source.held, source.charged.load()); });
    return bytes;
}

}  // namespace deft::memory
