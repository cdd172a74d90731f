#include "scheduler/terms_keeper.hpp"

#include <unistd.h>

#include <algorithm>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

#include "scheduler/interrupts.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/inspect.hpp"
#include "shm/table/paused_users.hpp"
#include "shm/table/table_file.hpp"
#include "support/log.hpp"
#include "support/relaxed.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using shm::Control;
using shm::Setting;
using shm::Status;
using shm::Terms;
using std::chrono::nanoseconds;

struct HandedOn {
    std::uint32_t setting;
    std::uint32_t Terms::*value;
    bool by_user;  ///< Or else by job.
};

constexpr std::array handed_on{
    HandedOn{Setting::pause, &Terms::paused, false},
    HandedOn{Setting::job_limit, &Terms::job_limit_ppm, false},
    HandedOn{Setting::account_weight, &Terms::account_weight_thousandths, false},
    HandedOn{Setting::account_limit, &Terms::account_limit_ppm, true},
    HandedOn{Setting::user_weight, &Terms::account_weight_thousandths, true},
};

}  // namespace

void TermsKeeper::take_over_from_members(const std::string& table) {
    const std::uint64_t job = membership_.control().job.load(relaxed);
    // Parked and stopped ones count too, so it asks who holds a slot, and not who was heard from.
    const std::vector<shm::MemberInfo> members = shm::read_members(table);
    for (const auto& [setting, value, by_user] : handed_on) {
        for (const shm::MemberInfo& other : members) {
            if (other.terms.is_sealed() && (other.terms.handed_on & setting) != 0 &&
                (by_user ? other.uid == ::geteuid() : other.job == job)) {
                terms_.*value = other.terms.*value;
                terms_.shares |= value == &Terms::account_weight_thousandths ? 1 : 0;
                terms_.handed_on |= setting;
                terms_.by_root |= other.terms.by_root & setting;
            }
        }
    }
}

void TermsKeeper::take_over(const std::string& dir, const std::string& uuid) {
    read_terms(shm::now());
    const auto hands_on = [](const shm::Statistics& slot) { return slot.terms.load().handed_on != 0; };
    const shm::Table& table = membership_.table();
    try {
        if (std::ranges::any_of(std::span(table.statistics).first(table.slots_used()), hands_on)) {
            take_over_from_members(dir + "/" + shm::table_file_name(uuid));
        }
    } catch (const std::runtime_error& error) {  // The table's keeper reports such faults.
        log(LogLevel::debug, "cannot read the other members: {}", error.what());
    }
    // After joining, while `deft pause` marks the user before it looks for members. So one sees the other.
    if (const shm::PausedBy who = shm::who_paused(dir, ::geteuid()); who != shm::PausedBy::nobody) {
        terms_.paused = 1;
        terms_.by_root |= who == shm::PausedBy::root ? Setting::pause : 0;
    }
    if (!terms_.is_sealed()) {
        terms_ = terms_.sealed();
        membership_.statistics().terms.store(terms_);
    }
    if (terms_.paused != 0) {
        log(LogLevel::warn, "this job or user is paused, so its GPU work waits until {} runs `deft resume`",
            (terms_.by_root & Setting::pause) != 0 ? "root" : "its owner");
    }
    step(0ns, false, shm::now());
}

void TermsKeeper::read_terms(nanoseconds now) {
    auto& notice = membership_.statistics().terms;
    if (const Terms seen = notice.load(); seen.is_sealed()) {
        terms_ = seen;
        sealed_at_ = now;
    } else if (now - sealed_at_ > 2 * policy::stopped_after) {  // Too long for a write that is under way.
        notice.store(terms_);
    }
}

bool TermsKeeper::stays_paused(nanoseconds now) {
    // Enough to finish what is queued and end. There are only a few, since a program may ignore the signal.
    constexpr nanoseconds reprieve = 3s;
    constexpr unsigned most_reprieves = 3;
    const unsigned interrupts = interrupts_counted();
    const bool interrupted = std::exchange(interrupts_seen_, interrupts) != interrupts;
    const nanoseconds elapsed = now - std::exchange(stepped_at_, now);
    if (terms_.paused == 0) {
        reprieves_ = 0;
        reprieve_left_ = 0ns;
        return false;
    }
    count_interrupts();
    // Time in which it waits for something else, such as its limit, does not count for a while.
    if (membership_.gate().open() || now - reprieved_at_ > 1min) {
        reprieve_left_ = std::max(reprieve_left_ - elapsed, 0ns);
    }
    if (interrupted && reprieve_left_ == 0ns && reprieves_ < most_reprieves) {
        ++reprieves_;
        reprieved_at_ = now;
        reprieve_left_ = reprieve;
    }
    return reprieve_left_ == 0ns;
}

bool TermsKeeper::observes() const {
    return membership_.statistics().tuning.load().wanted_mode() == Mode::observe &&
           (may_observe_ || (terms_.by_root & Setting::mode) != 0) && !terms_.forbid_observing();
}

void TermsKeeper::publish_account() const {
    Control& control = membership_.control();
    control.account_weight_thousandths.store(terms_.account_weight_thousandths, relaxed);
    control.weight_thousandths.store(terms_.weight_thousandths, relaxed);
    if ((terms_.handed_on & Setting::account_limit) != 0) {
        control.limited_account.store(user_.id, relaxed);
    }
    if ((terms_.handed_on & Setting::user_weight) != 0 &&
        control.account.exchange(user_.id, relaxed) != user_.id) {
        membership_.statistics().account_name.store(user_.name);
        membership_.statistics().account_kind.store(static_cast<std::uint32_t>(user_.kind), relaxed);
    }
}

nanoseconds TermsKeeper::pay(Word group, Word paid_until, double limit, nanoseconds cost,
                             nanoseconds now) const {
    Control& own = membership_.control();
    if (limit >= 1) {
        if ((own.*paid_until).load() != 0) {
            (own.*paid_until).store(0);
        }
        return 0ns;
    }
    const auto time_in = [now](std::uint64_t word) {
        return policy::is_plausible_payment(shm::stored_time(word), now) ? shm::stored_time(word) : 0ns;
    };
    const auto for_each_partner = [&](auto action) {
        membership_.for_each_other(now, policy::forgotten_after, [&](const shm::Slot& slot, Status) {
            if ((slot.control.*paid_until).load() != 0 &&
                (slot.control.*group).load(relaxed) == (own.*group).load(relaxed)) {
                action(slot.control);
            }
        });
    };
    // The first may have only just joined, so all copies are read.
    Control* first = &own;
    nanoseconds latest = time_in((own.*paid_until).load());
    for_each_partner([&](Control& other) {
        latest = std::max(latest, time_in((other.*paid_until).load()));
        first = std::min(first, &other);
    });
    nanoseconds next{0};
    std::uint64_t seen = (first->*paid_until).load();
    for (int attempt = 0; attempt < 100; ++attempt) {  // Bounded, for a table that is being overwritten.
        next = policy::pay(std::max(latest, time_in(seen)), cost, limit, now);
        if ((first->*paid_until).compare_exchange_strong(seen, shm::to_word(next))) {
            break;
        }
    }
    if (first != &own) {
        (own.*paid_until).store(shm::to_word(next));
    }
    // Their gates close together with its own. Or the next one would take over, and start a kernel.
    if (cost > 0ns && next > now) {
        for_each_partner([&](Control& other) {
            std::uint64_t copy = (other.*paid_until).load();
            if (copy != 0 && copy < shm::to_word(next)) {
                (other.*paid_until).compare_exchange_strong(copy, shm::to_word(next));
                shm::wake_watchdog(other);
            }
        });
    }
    return next;
}

nanoseconds TermsKeeper::step(nanoseconds spent, bool kernel_unseen, nanoseconds now) {
    read_terms(now);
    publish_account();
    // In whole steps while it runs, or its gate would close again as soon as it had opened.
    const bool runs = membership_.gate().open() && membership_.status().is(Status::in_burst);
    const nanoseconds cost = runs && spent - spent_ < (kernel_unseen ? 4 : 1) * policy::limit_step
                                 ? 0ns
                                 : spent - std::exchange(spent_, spent);
    const nanoseconds until = std::max(
        pay(&Control::job, &Control::job_paid_until, terms_.job_limit(), cost, now),
        pay(&Control::limited_account, &Control::account_paid_until, terms_.account_limit(), cost, now));

    // A limit turns shares on too, since time is hard to meter while the driver slices it.
    const std::array changes{
        membership_.set_flag(Status::wants_shares, terms_.shares != 0 || until != 0ns),
        membership_.set_flag(Status::runs_beside, overlaps_others_ && terms_.shares == 0),
        membership_.set_flag(Status::paused, stays_paused(now)),
        membership_.set_flag(Status::observes, observes()),
        std::exchange(has_limit_, until != 0ns) != (until != 0ns),
        std::exchange(limited_, until > now) != (until > now),
    };
    if (std::ranges::count(changes, true) != 0) {
        shm::settle_all_gates(membership_.table());
        return 0ns;  // Its own verdict may have changed too.
    }
    if (limited_) {
        return until - now;
    }
    return has_limit_ && membership_.status().is(Status::in_burst) ? policy::limit_step
                                                                   : policy::heartbeat_interval;
}

}  // namespace deft::scheduler
