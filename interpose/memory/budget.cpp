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

Charge::~Charge() {
    if (bytes_ != 0) {
        const std::lock_guard lock(budget_.mutex_);
        source_->charged -= bytes_;
        source_->leaving -= leaving_ ? bytes_ : 0;
        source_.reset();  // A destroyed pool stops counting with its last charge.
        budget_.publish();
    }
}

void Charge::set_leaving(bool leaving) {
    const std::lock_guard lock(budget_.mutex_);
    if (std::exchange(leaving_, leaving) != leaving) {
        source_->leaving = leaving ? source_->leaving + bytes_ : source_->leaving - bytes_;
        budget_.publish();
    }
}

void Charge::leave_behind() {
    Budget::Lock lock(budget_.mutex_);
    budget_.visit(*source_, false, lock);
    source_->leftover = std::min(source_->leftover + bytes_, source_->held);
}

std::uint64_t Budget::room_beside(std::uint64_t bytes) const {
    const std::uint64_t own = limit_ - std::min(limit_, bytes);
    const std::uint64_t shared = neighbours_ != nullptr ? neighbours_->room() : own;
    return shared >= own ? own : std::min(own, shared + (used() - bytes));
}

std::uint64_t Budget::room() {
    Lock lock(mutex_);
    measure(lock);
    return room_beside(used());
}

std::uint64_t Budget::room_once_trimmed() {
    const std::lock_guard lock(mutex_);
    return room_beside(charged());
}

std::uint64_t Budget::charged_directly() {
    const std::lock_guard lock(mutex_);
    return direct_->charged;
}

std::uint64_t Budget::held_by(const Source& source) {
    const std::lock_guard lock(mutex_);
    return source.held;
}

void Budget::refresh() {
    Lock lock(mutex_);
    measure(lock);
}

bool Budget::trim() {
    Lock lock(mutex_);
    measure(lock);
    const std::uint64_t before = used();
    trim(lock);
    return used() < before;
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
    publish();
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
    auto charge = std::make_shared<Charge>(*this, source != nullptr ? source : direct_);
    Lock lock(mutex_);
    for (;;) {
        // A trial that ends during the attempt may have been measured at its largest.
        const auto one_has_ended = [this, before = trials_ended_] { return trials_ended_ != before; };
        if (try_charge(*charge, bytes, lock)) {
            return charge;
        }
        if ((trials_ == 0 && !one_has_ended()) || std::chrono::steady_clock::now() >= deadline) {
            return nullptr;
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

bool Budget::try_charge(Charge& charge, std::uint64_t bytes, Lock& lock) {
    Source& source = *charge.source_;
    source.ever_charged = true;
    measure(lock);
    for (const bool trims : {false, true}) {
        if (trims) {
            trim(lock);
        }
        if (bytes > limit_ - charged()) {  // No trimming can help, so the sources keep their caches.
            break;
        }
        // One that does not fit is gone before the lock is released, so it refuses nobody else.
        const std::uint64_t before = used();
        source.charged += bytes;
        if (is_allowed()) {
            charge.bytes_ = bytes;
            charge.growth_ = used() - before;
            publish();
            return true;
        }
        source.charged -= bytes;
    }
    return false;
}

bool Budget::is_allowed() {
    const std::uint64_t bytes = used();
    if (bytes > limit_ || (bytes > allowed_ && neighbours_ != nullptr && !neighbours_->may_raise_to(bytes))) {
        return false;
    }
    allowed_ = bytes;
    return true;
}

void Budget::publish() {
    Amounts amounts{.charged = used()};
    allowed_ = std::min(allowed_, amounts.charged);
    for_each_in_use(sources_, [&](const Source& source) {
        const std::uint64_t staying = source.charged - source.leaving;
        amounts.resident += &source == direct_.get() ? staying : std::min(staying, source.held);
        amounts.leaving += source.leaving;
    });
    if (neighbours_ != nullptr) {
        neighbours_->publish(amounts);
    }
}

bool Budget::enforce() {
    Lock lock(mutex_);
    measure(lock);
    if (is_allowed()) {
        return true;
    }
    trim(lock);
    return is_allowed();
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
        source.leftover = std::min(source.leftover, *held);
        source.held_from = number;
    }
    --source.visitors;
    ended_.notify_all();
}

void Budget::measure(Lock& lock) {
    for_each_in_use(sources_, [&](Source& source) { visit(source, false, lock); });
    publish();
}

void Budget::trim(Lock& lock) {
    for_each_in_use(sources_, [&](Source& source) {
        visit(source, source.held > source.charged || source.leftover != 0, lock);
    });
    publish();
}

std::uint64_t Budget::used() const {
    std::uint64_t bytes = 0;
    for_each_in_use(sources_, [&bytes](const Source& source) {
        bytes += std::max(source.held, source.charged + source.leftover);
    });
    return bytes;
}

std::uint64_t Budget::charged() const {
    std::uint64_t bytes = 0;
    for_each_in_use(sources_, [&bytes](const Source& source) { bytes += source.charged; });
    return bytes;
}

}  // namespace deft::memory
