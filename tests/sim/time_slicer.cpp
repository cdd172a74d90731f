#include "tests/sim/time_slicer.hpp"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <span>

#include "tests/sim/state.hpp"

namespace deft::sim {
namespace {

using namespace std::chrono_literals;

constexpr auto slice = 2ms;
constexpr auto switch_time = 100us;
constexpr auto heartbeat_period = 5ms;
constexpr auto silence_limit = 20ms;
constexpr std::uint32_t slot_count = 4096;

Clock::rep ticks(Time time) {
    return time.time_since_epoch().count();
}

}  // namespace

struct TimeSlicer::Slot {
    std::atomic<Clock::rep> queued_at;  ///< 0 while not in the queue.
    std::atomic<Clock::rep> heartbeat;
    std::atomic<std::uint32_t> doorbell;
};

struct TimeSlicer::Shared {
    std::atomic<Clock::rep> lease;  ///< When the holder's claim runs out; 0 while the GPU is free.
    std::atomic<std::ptrdiff_t> last_holder;
    std::atomic<std::uint32_t> joined;
    std::array<Slot, slot_count> slots;
};

TimeSlicer::Shared* TimeSlicer::map(int device) {
    int file = -1;
    if (!settings().dir.empty()) {
        mkdir(settings().dir.c_str(), 0777);
        const std::string path = settings().dir + "/gpu" + std::to_string(device);
        file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (file < 0 || ftruncate(file, sizeof(Shared)) != 0) {
            die("cannot open the state in SIMCUDA_DIR");
        }
        fchmod(file, 0666);  // Every user may use a GPU, whatever the first one's umask.
    }
    void* const memory = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                              MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    if (memory == MAP_FAILED) {
        die("cannot map the state in SIMCUDA_DIR");
    }
    if (file >= 0) {
        close(file);
    }
    return static_cast<Shared*>(memory);
}

TimeSlicer::TimeSlicer(int device)
    : shared_(map(device)), slot_(&shared_->slots.at(shared_->joined++ % slot_count)) {}

TimeSlicer::Slot* TimeSlicer::first_in_queue(Time now) {
    Slot* first = nullptr;
    Clock::rep earliest = ticks(Time::max());
    for (Slot& slot : std::span(shared_->slots).first(std::min(shared_->joined.load(), slot_count))) {
        const Clock::rep queued_at = slot.queued_at;
        if (queued_at != 0 && queued_at < earliest && slot.heartbeat > ticks(now - silence_limit)) {
            earliest = queued_at;
            first = &slot;
        }
    }
    return first;
}

bool TimeSlicer::take_lease(Clock::rep expected, Time start) {
    slice_end_ = start + slice;
    const Clock::rep lease = ticks(slice_end_ + silence_limit);
    lease_ = shared_->lease.compare_exchange_strong(expected, lease) ? lease : 0;
    return lease_ != 0;
}

std::optional<Time> TimeSlicer::acquire(Time now) {
    slot_->heartbeat = ticks(now);
    if (slot_->queued_at == 0) {
        slot_->queued_at = ticks(now);
    }
    const Clock::rep lease = shared_->lease;
    const std::ptrdiff_t index = slot_ - shared_->slots.data();
    const Time start = shared_->last_holder == index ? now : now + switch_time;
    if (lease > ticks(now) || first_in_queue(now) != slot_ || !take_lease(lease, start)) {
        return std::nullopt;
    }
    slot_->queued_at = 0;
    shared_->last_holder = index;
    return start;
}

bool TimeSlicer::keep(Time now) {
    if (now < slice_end_ || (first_in_queue(now) == nullptr && take_lease(lease_, now))) {
        return true;
    }
    leave(now);
    return false;
}

void TimeSlicer::leave(Time now) {
    if (slot_->queued_at.exchange(0) == 0 && lease_ == 0) {
        return;
    }
    shared_->lease.compare_exchange_strong(lease_, 0);
    lease_ = 0;
    if (Slot* next = first_in_queue(now)) {
        ring(*next);
    }
}

Time TimeSlicer::next_check(Time now) const {
    return lease_ != 0 ? slice_end_ : now + heartbeat_period;
}

std::uint32_t TimeSlicer::doorbell() const {
    return slot_->doorbell;
}

void TimeSlicer::ring(Slot& slot) {
    ++slot.doorbell;
    // All, since slots are shared once more processes than that have come and gone.
    syscall(SYS_futex, &slot.doorbell, FUTEX_WAKE, INT32_MAX, nullptr, nullptr, 0);
}

void TimeSlicer::ring() {
    ring(*slot_);
}

void TimeSlicer::sleep(std::uint32_t doorbell_seen, Time until) {
    const timespec deadline{ticks(until) / std::nano::den, ticks(until) % std::nano::den};
    syscall(SYS_futex, &slot_->doorbell, FUTEX_WAIT_BITSET, doorbell_seen,
            until == Time::max() ? nullptr : &deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
}

}  // namespace deft::sim
