#include "scheduler/usage_keeper.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>
#include <utility>

#include "config/account.hpp"
#include "support/log.hpp"

namespace deft::scheduler {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

/// Linux takes up to 35 s more to put a line on the disk, so a power cut loses less than a minute.
constexpr nanoseconds longest_write_interval = 15s;
constexpr nanoseconds shortest_write_interval = 250ms;

// Work is also written as soon as it has paused, for whoever then asks. After this many such writes, there is
// one in each longest interval.
constexpr nanoseconds pause_before_write = 150ms;
constexpr nanoseconds least_early_write = 20ms;
constexpr int early_writes = 32;

constinit WarnOnce warn_of_record;

template <typename Unit>
std::uint64_t count_in(nanoseconds time) {
    return static_cast<std::uint64_t>(std::chrono::round<Unit>(std::max(time, 0ns)).count());
}

/// The application may change its working directory.
std::string absolute_or_empty(const std::string& dir) {
    std::error_code unknown;
    const std::filesystem::path path = dir.empty() ? "" : std::filesystem::absolute(dir, unknown);
    return unknown ? dir : path.native();
}

}  // namespace

UsageKeeper::UsageKeeper(const Options& options, std::string name, std::string gpu_uuid, nanoseconds now)
    : options_(options),
      writer_(absolute_or_empty(options.usage_dir)),
      subject_{.name = std::move(name), .gpu = std::move(gpu_uuid)},
      last_{.at = now, .memory_bytes = 0},
      unwritten_since_(now) {}

void UsageKeeper::step(const Reading& reading) {
    add(reading);
    if (!first_use_) {
        return;
    }
    const nanoseconds now = reading.at;
    const nanoseconds paid_until =
        std::max(early_writes_paid_until_, now - early_writes * longest_write_interval);
    if (now >= next_write_) {
        write();
    } else if (!failed_ && reading.gpu_time - gpu_time_written_ >= least_early_write &&
               now - worked_at_ >= pause_before_write && paid_until + longest_write_interval <= now) {
        early_writes_paid_until_ = paid_until + longest_write_interval;
        write();
    }
}

void UsageKeeper::finish(Reading reading) {
    reading.memory_bytes = last_.memory_bytes;
    add(reading);
    if (first_use_) {
        write();
    }
}

void UsageKeeper::add(const Reading& reading) {
    const Reading before = std::exchange(last_, reading);
    const nanoseconds elapsed = reading.at - before.at;
    if (reading.gpu_time != before.gpu_time) {
        worked_at_ = reading.at;
    }
    // The table has it, where anyone may write.
    unwritten_.held_us += count_in<std::chrono::microseconds>(std::min(reading.held - before.held, elapsed));
    unwritten_.misses += reading.misses - before.misses;
    const std::uint64_t milliseconds = count_in<std::chrono::milliseconds>(elapsed);
    unwritten_.memory_mib_ms += (reading.memory_bytes.value_or(0) >> 10U) * milliseconds >> 10U;
    if (!first_use_ && (reading.gpu_time > 0ns || unwritten_ != usage::Amounts{})) {
        first_use_ = reading.at;
        next_write_ = reading.at + shortest_write_interval;
    }
    if (first_use_ && !reading.memory_bytes) {
        unwritten_.memory_unknown_ms += milliseconds;
    }
}

void UsageKeeper::write() {
    const nanoseconds now = last_.at;
    // A young process writes often, so that a kill or an _exit() does not lose most of a short job.
    next_write_ = now + std::clamp((now - first_use_.value_or(now)) / 2, shortest_write_interval,
                                   longest_write_interval);
    usage::Amounts amounts = unwritten_;
    // A correction downwards waits until it has been made up.
    amounts.gpu_us = count_in<std::chrono::microseconds>(last_.gpu_time - gpu_time_written_);
    if (amounts != usage::Amounts{} && !writer_.dir().empty()) {
        try {
            if (subject_.user.empty()) {
                subject_.uid = ::geteuid();
                subject_.group = account_of(AccountKind::group, options_).name;
                subject_.name_space = options_.name_space;
                subject_.user = account_of(AccountKind::user, options_).name;
            }
            // Only the end is from the calendar's clock, which may have been set meanwhile.
            const usage::Time end = usage::now();
            const auto length = std::chrono::round<std::chrono::milliseconds>(now - unwritten_since_);
            writer_.append({std::max(end - length, usage::Time{}), end, subject_, amounts});
        } catch (const std::runtime_error& error) {
            failed_ = true;
            warn(error.what());
            return;
        }
    }
    failed_ = false;
    gpu_time_written_ += std::chrono::microseconds(amounts.gpu_us);
    unwritten_ = {};
    unwritten_since_ = now;
}

void UsageKeeper::warn(const char* cause) const {
    // Whoever has lost the tables' folder has been told so, and the record is often inside it.
    if (last_.has_table && ::access(options_.dir.c_str(), W_OK) == 0) {
        warn_of_record(
            "cannot add to the usage record in {}: {}; Deft keeps trying. Give this user room and access "
            "there, or set DEFT_USAGE_DIR to another folder, or to off",
            writer_.dir(), cause);
    }
}

}  // namespace deft::scheduler
