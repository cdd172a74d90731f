#include "interpose/memory/shared_device.hpp"

#include <unistd.h>

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <thread>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/memory/unnoticed.hpp"
#include "interpose/placement/start.hpp"
#include "interpose/runtime/helper_thread.hpp"
#include "interpose/runtime/settings.hpp"
#include "placement/explain.hpp"
#include "shm/file/clock.hpp"
#include "shm/file/container.hpp"
#include "shm/reservations/ledger.hpp"
#include "support/per_process.hpp"
#include "support/relaxed.hpp"

namespace deft::memory {
namespace {

using namespace std::chrono_literals;

struct SharedDevices {
    std::atomic<SharedDevice*> newest{nullptr};
};

template <typename Property, typename Value>
SharedDevice* find_from(SharedDevice* device, Property property, const Value& value) {
    while (device != nullptr && (device->*property)() != value) {
        device = device->next();
    }
    return device;
}

}  // namespace

void step_back() {
    std::this_thread::sleep_for(50us + shm::now() % 1009ns * 1000);
}

SharedDevice* SharedDevice::first() {
    return per_process<SharedDevices>().newest.load();
}

SharedDevice& SharedDevice::of(CUdevice ordinal) {
    if (SharedDevice* const known = find_from(first(), &SharedDevice::ordinal, ordinal)) {
        return *known;
    }
    std::size_t total = 0;
    driver::device_total_memory(&total, ordinal);
    SharedDevice& device = of(driver::uuid_of(ordinal), total);
    device.set_ordinal(ordinal);
    return device;
}

SharedDevice& SharedDevice::of(const std::string& uuid, std::uint64_t total) {
    auto& newest = per_process<SharedDevices>().newest;
    std::unique_ptr<SharedDevice> made;
    for (SharedDevice* seen = newest.load();;) {
        if (SharedDevice* const known = find_from(seen, &SharedDevice::uuid, uuid)) {
            return *known;
        }
        if (made == nullptr) {
            // Not settings(): a first context may yet fail, and the program may then still change its
            // options.
            made = std::make_unique<SharedDevice>(uuid, total, settings_so_far().dir);
        }
        made->next_ = seen;
        if (newest.compare_exchange_strong(seen, made.get())) {
            return *made.release();
        }
    }
}

SharedDevice::SharedDevice(std::string uuid, std::uint64_t total, const std::string& dir)
    : uuid_(std::move(uuid)),
      total_(total),
      folder_(dir),
      ledger_path_(fmt::format("{}/{}", folder_.path(), shm::ledger_name)) {
    own_.device = key();
    own_.pid = static_cast<std::uint32_t>(::getpid());
    own_.pid_namespace = shm::own_pid_namespace();
}

void SharedDevice::set_ordinal(CUdevice ordinal) {
    const Lock lock(mutex_);
    if (ordinal_.load() == ordinal) {
        return;
    }
    if (const policy::Claim* const claim = placement::own_reservation();
        claim != nullptr && claim->covers(key())) {
        own_.reservation = claim->serial;
        is_exclusive_ = claim->need.exclusive;
        has_request_ = claim->need.memory != MemorySize{} && !is_exclusive_;
    }
    ordinal_.store(ordinal);
}

std::string SharedDevice::name() const {
    return ordinal() != CU_DEVICE_INVALID ? fmt::format("CUDA device {}", ordinal()) : uuid_;
}

shm::MemoryRecord& SharedDevice::record() {
    if (!record_) {
        const shm::BusUnblockedInHook unblocked;
        record_.emplace(folder_.path(), own_);
    }
    return *record_;
}

void SharedDevice::write() {
    const bool away = own_.presence != policy::Presence::resident;
    const std::uint64_t overhead =
        needed_ != 0 ? policy::excess(needed_, amounts_.resident) : policy::room_for_a_context;
    own_.charged = amounts_.charged;
    own_.resident = away || context_ending_ ? 0 : amounts_.resident;
    own_.overhead = away ? overhead : 0;
    // A free may last as long as the work that it waits for, and only that of a request changes what is kept.
    own_.moving = allocating_ + (has_request_ ? amounts_.leaving : 0);
    if (has_request_ && own_.presence != policy::Presence::parked) {
        own_.moving += amounts_.resident - own_.resident + own_.overhead;
    }
    if (record_) {
        const shm::BusUnblockedInHook unblocked;
        record_->publish(own_);
    }
}

/// The entry of an idle process must come back too, once the file has been lost.
void SharedDevice::start_keeping() {
    const auto keep = [this] {
        for (;;) {
            std::this_thread::sleep_for(250ms);
            try {
                const Lock lock(mutex_);
                record().keep();
            } catch (const std::exception& error) {
                warn_of_ledgers_("other processes cannot see how much memory this one uses: {}",
                                 error.what());
            }
        }
    };
    try {
        if (!is_kept_.exchange(true)) {
            runtime::start_helper_thread("deft-memory", keep);
        }
    } catch (const std::exception& error) {
        log(LogLevel::warn, "this process's memory would not count in a damaged ledger: {}", error.what());
    }
}

void SharedDevice::set_quota(std::uint64_t bytes, const Account& account) {
    {
        const Lock lock(mutex_);
        if (has_quota_.load()) {
            return;
        }
        own_.account_name = describe(account);
        own_.account = account.id;
        own_.quota = std::max<std::uint64_t>(bytes, 1);
        has_quota_ = true;
        try {
            const shm::BusUnblockedInHook unblocked;
            record_ = shm::MemoryRecord(folder_.path(), own_);  // An earlier one stays until this is there.
        } catch (const std::exception&) {
            record_.reset();  // Each allocation tries again, and says why it fails.
        }
    }
    start_keeping();
}

policy::AccountUse SharedDevice::own_account() {
    const shm::BusUnblockedInHook unblocked;
    for (policy::AccountUse& account : policy::accounts_on(key(), record().look())) {
        if (account.id == own_.account) {
            return std::move(account);
        }
    }
    throw std::runtime_error(fmt::format("{}/{} keeps changing; remove it", dir(), shm::memory_ledger_name));
}

bool SharedDevice::may_raise_to(std::uint64_t charged) {
    if (!has_quota_.load()) {
        return true;
    }
    // Another's wish ends within microseconds, unless that process is stopped.
    const auto deadline = shm::now() + 1s;
    for (;; step_back()) {
        const Lock lock(mutex_);
        policy::AccountUse account{.wanted = UINT64_MAX};
        try {
            own_.wanted = charged;
            write();
            account = own_account();
        } catch (const std::exception& error) {
            tell_of_quota_.error("no memory can be allocated, since DEFT_MEMORY_QUOTA cannot be kept: {}",
                                 error.what());
        }
        const bool fits = account.wanted <= own_.quota;
        const bool may_fit_later =
            account.processes != 0 && policy::excess(account.charged, own_.charged) + charged <= own_.quota;
        amounts_.charged = fits ? charged : amounts_.charged;
        own_.wanted = 0;
        write();
        if (fits || !may_fit_later || shm::now() >= deadline) {
            return fits;
        }
    }
}

std::uint64_t SharedDevice::room() {
    if (!has_quota_.load()) {
        return UINT64_MAX;
    }
    try {
        const Lock lock(mutex_);
        return policy::excess(own_.quota, own_account().charged);
    } catch (const std::exception&) {
        return 0;
    }
}

void SharedDevice::publish(const Amounts& amounts) {
    const Lock lock(mutex_);
    amounts_ = amounts;
    write();
}

void SharedDevice::explain_quota(std::uint64_t bytes) {
    if (!has_quota_.load() || tell_of_quota_.has_warned()) {
        return;
    }
    if (const std::uint64_t left = room(); bytes > left) {
        using placement::size_text;
        tell_of_quota_(
            "an allocation of {} is refused: {} has {} left of its DEFT_MEMORY_QUOTA of {} on {}; "
            "end one of its processes there, which `deft top` lists",
            size_text(bytes), own_.account_name, size_text(left), size_text(own_.quota), name());
    }
}

std::vector<policy::Claim> SharedDevice::read_holders() {
    ledger_stamp_ = shm::stamp_of_ledger(ledger_path_);
    read_holders_at_ = shm::now();
    std::vector<policy::Claim> holders = shm::read_claims(dir()).holders;
    const auto keeps = [this](const policy::Claim& holder) {
        return policy::keeps_memory(holder, key(), own_.reservation);
    };
    has_promises_.store(std::ranges::any_of(holders, keeps), relaxed);
    return holders;
}

bool SharedDevice::has_promises() {
    if (const auto now = shm::now(); now - glanced_at_.load(relaxed) >= 1ms) {
        const Unnoticed unnoticed;
        const Lock lock(mutex_);
        try {
            // The end of a reservation, and its return to a repaired ledger, leave the stamp as it is.
            if (const std::uint64_t stamp = shm::stamp_of_ledger(ledger_path_);
                stamp != ledger_stamp_ || (stamp != 0 && now - read_holders_at_ >= 1s)) {
                read_holders();
            }
        } catch (const std::exception& error) {
            has_promises_.store(false, relaxed);
            log(LogLevel::debug, "cannot tell whether memory is reserved: {}", error.what());
        }
        glanced_at_.store(now, relaxed);
    }
    return has_promises_.load(relaxed);
}

SharedDevice::Look SharedDevice::look() {
    const Lock lock(mutex_);
    try {
        const shm::BusUnblockedInHook unblocked;
        const std::vector<policy::Claim> holders = read_holders();
        const std::uint64_t moved = record().moved();
        return {policy::promises_on(key(), total_, own_.reservation, holders, record().look()), moved};
    } catch (const std::exception& error) {
        warn_of_ledgers_("this process may take memory that others have reserved: {}", error.what());
        return {};
    }
}

std::uint64_t SharedDevice::moved_since(const Look& look) {
    const Lock lock(mutex_);
    const shm::BusUnblockedInHook unblocked;
    return record_ ? std::min(record_->moved() - look.moved, total_) : 0;
}

void SharedDevice::change_moving(std::uint64_t added, std::uint64_t ended) {
    const Lock lock(mutex_);
    allocating_ = allocating_ + added - ended;
    write();
}

SharedDevice::Move::Move(SharedDevice& device, std::uint64_t bytes)
    : device_(&device), bytes_(std::min(bytes, device.total_)) {
    device_->change_moving(bytes_, 0);
}

SharedDevice::Move::Move(Move&& other) noexcept
    : device_(std::exchange(other.device_, nullptr)), bytes_(other.bytes_) {}

SharedDevice::Move::~Move() {
    if (device_ != nullptr) {
        device_->change_moving(0, bytes_);
    }
}

policy::Presence SharedDevice::presence() {
    const Lock lock(mutex_);
    return own_.presence;
}

void SharedDevice::set_presence(policy::Presence presence) {
    const Lock lock(mutex_);
    own_.presence = presence;
    needed_ = presence == policy::Presence::resident ? 0 : needed_;
    write();
}

void SharedDevice::set_parked(std::uint64_t needed) {
    const Lock lock(mutex_);
    own_.presence = policy::Presence::parked;
    needed_ = needed;
    write();
}

void SharedDevice::set_context_ending(bool ending) {
    const Lock lock(mutex_);
    context_ending_ = ending;
    write();
}

void SharedDevice::arrive() {
    if (!has_request_ && !is_exclusive_) {
        return;
    }
    try {
        const Lock lock(mutex_);
        record();
    } catch (const std::exception& error) {
        warn_of_ledgers_("other processes cannot see how much memory this one uses: {}", error.what());
    }
    start_keeping();
}

bool SharedDevice::set_borrowing(bool borrows) {
    try {
        const Lock lock(mutex_);
        record();
        own_.borrows = borrows;
        write();
    } catch (const std::exception& error) {
        warn_of_ledgers_("this process cannot borrow a parked process's GPU: {}", error.what());
        return false;
    }
    start_keeping();
    return true;
}

}  // namespace deft::memory
