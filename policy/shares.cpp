#include "policy/shares.hpp"

#include <algorithm>
#include <utility>

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

/// Saturates at an hour, since a share may be tiny.
nanoseconds scaled(nanoseconds time, double factor) {
    const std::chrono::duration<double, std::nano> exact = time * factor;
    return exact < 1h ? std::chrono::duration_cast<nanoseconds>(exact) : 1h;
}

}  // namespace

Share share_among(std::span<Stake> busy, const Stake& own) {
    std::ranges::sort(busy, {}, &Stake::account);
    double all_accounts = 0;
    double own_account = 0;
    for (std::size_t i = 0; i < busy.size(); ++i) {
        all_accounts += i == 0 || busy[i].account != busy[i - 1].account ? busy[i].account_weight : 0;
        own_account += busy[i].account == own.account ? busy[i].weight : 0;
    }
    const double weight = own.account_weight * own.weight / own_account;
    const double fraction = weight / all_accounts;
    // Bounded, since the others' weight may be next to nothing.
    constexpr double most_turns = 1000;
    const double turns =
        fraction * static_cast<double>(busy.size() - 1) / std::max(1 - fraction, 1 / most_turns);
    return {weight, fraction, std::clamp(turns, 1.0, most_turns)};
}

nanoseconds furthest_ahead(nanoseconds least, double weight, nanoseconds lump) {
    return least + scaled(10 * slice + 3 * lump, 1 / weight);
}

nanoseconds Spending::owed_for_finished_work(const Progress& progress, bool outlasted_advance) {
    const nanoseconds passed = progress.now - moved_.now + std::exchange(unexplained_, 0ns);
    if (outlasted_advance && !progress.open) {
        return unproven_;
    }
    if (runs_on_ || (last_.is_paid_by_clock() && progress.is_paid_by_clock())) {
        // It may be a short kernel that began when the gate was last open, so the meter decides.
        return std::clamp(progress.finished - moved_.finished - paid_, 0ns, unproven_);
    }
    // A crowd's slices are so short that one wrong duration would outweigh them. So the time behind
    // the closed gate is left out, whenever the next look comes.
    const bool left_crowds_slice = !progress.watched && !last_.watched && (paid_ > 0ns || had_slice_);
    const nanoseconds most = left_crowds_slice ? silence_ : passed;
    const nanoseconds shown = std::min(progress.finished - moved_.finished, most);
    // A kernel that was running at this look is shown whole at the next.
    unexplained_ = std::clamp<nanoseconds>(most - std::max(shown, paid_), 0ns, slice);
    // After the last look in a slice, the clock has already seen about half of the running kernel.
    const bool follows_slice = progress.watched && moved_.in_slice && !progress.open && shown < slice;
    return follows_slice ? shown / 2 : std::max(shown - paid_, 0ns);
}

void Spending::update(const Progress& progress) {
    const nanoseconds ran = runs_on_ ? progress.now - last_.now : progress.ran - last_.ran;
    const nanoseconds unproven =
        runs_on_ ? std::min(ran, std::max<nanoseconds>(progress.now - closed_at_ - advance_, 0ns)) : 0ns;
    const nanoseconds clocked = runs_on_ || last_.is_paid_by_clock() ? ran - unproven : 0ns;
    const bool closes_in_kernel = last_.open && in_long_kernel() && progress.watched;
    total_ += clocked;
    paid_ += clocked;
    unproven_ += unproven;
    silence_ += ran;
    const bool moved = progress.finished != last_.finished;
    if (moved) {
        const nanoseconds owed = owed_for_finished_work(progress, unproven > 0ns);
        total_ += owed;
        // A wait at the gate says nothing of how long its kernels are.
        const nanoseconds worked = silence_ - unproven_ + std::min(owed, unproven_);
        advance_ =
            std::clamp<nanoseconds>(std::max(2 * worked, advance_ * 7 / 8), least_advance, longest_run_on);
        moved_ = progress;
        silence_ = paid_ = unproven_ = 0ns;
    }
    had_slice_ = progress.in_slice || (had_slice_ && !(moved && progress.open));
    closed_at_ = last_.open ? progress.now : closed_at_;
    runs_on_ = (runs_on_ || closes_in_kernel) && !moved && !progress.open && progress.long_work &&
               progress.now - closed_at_ < longest_run_on;
    last_ = progress;
}

void HostPace::update(const Progress& progress) {
    // Beside another member nothing can be told, so after a while it gets a slice of its own again.
    constexpr nanoseconds memory = 100ms;
    const nanoseconds ran = progress.ran - start_.ran;
    const bool judged = progress.in_slice && start_.in_slice && ran >= slice;
    if (judged && progress.runs_low && progress.finished - start_.finished < ran * 3 / 4) {
        slow_until_ = progress.now + memory;
    }
    if (judged || !progress.in_slice || !start_.in_slice) {
        start_ = progress;
    }
    slow_ = progress.now < slow_until_;
}

void DeadlineBudget::update(nanoseconds had, nanoseconds used, double fraction, nanoseconds deadline) {
    // Bounded, or a very loose deadline would be worth many seconds of the whole GPU.
    allowance_ = std::min<nanoseconds>(deadline, 100ms);
    lead_ = std::clamp<nanoseconds>(lead_ + used - scaled(had, fraction), 0ns,
                                    allowance_ + 2 * heartbeat_interval);
}

void MinimumShare::update(const Reading& reading, const Verdict& verdict, double largest_share) {
    if (share_ <= 0) {
        return;
    }
    const nanoseconds elapsed = reading.now - last_.now;
    const nanoseconds held = in_slice_ ? elapsed : std::clamp(reading.held - last_.held, 0ns, elapsed);
    unpaid_ += held - (elapsed - held) - scaled(reading.work - last_.work, 1 / share_);
    last_ = reading;

    if (in_slice_) {
        slice_length_ = reading.now - slice_start_.now;
        in_slice_ = verdict.on_min_share && reading.work - slice_start_.work < slice_work &&
                    slice_length_ < longest_slice;
        owed_since_ = in_slice_ ? owed_since_ : never;  // If it is still owed, the others go first.
    } else if (verdict.on_min_share) {
        in_slice_ = after_slice_ = true;
        slice_start_ = reading;
    } else if (verdict.wait != Wait::for_priority) {
        after_slice_ = false;
    }
    // Only a slice can leave a debt: what it did while it was free was not at anyone's cost.
    unpaid_ = std::clamp<nanoseconds>(unpaid_, after_slice_ ? patience - longest_rest : 0ms, 2 * patience);
    if (in_slice_) {
        return;  // What it has published stays, and with it the slice.
    }
    owed_since_ = unpaid_ >= patience ? std::min(owed_since_, reading.now) : never;
    if (after_slice_) {
        // An open gate disturbs the urgent process even when little gets done behind it.
        const nanoseconds cost = std::max(reading.work - slice_start_.work,
                                          std::min<nanoseconds>(slice_length_, longest_slice) / 3);
        const nanoseconds period = scaled(cost, 1 / std::max(largest_share, share_));
        rest_until_ = slice_start_.now + std::min<nanoseconds>(period, longest_rest);
    }
}

}  // namespace deft::policy
