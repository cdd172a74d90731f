// One device, as this process shares its memory with others: under its account's quota, and beside their
// reservations. With neither it creates nothing, and only glances at the ledger now and then.
//
// Any thread may call. Only of() calls the driver. A method throws only if it says so.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "config/account.hpp"
#include "interpose/driver/cuda.hpp"
#include "interpose/memory/budget.hpp"
#include "policy/guarantees.hpp"
#include "shm/reservations/memory_ledger.hpp"
#include "support/log.hpp"

namespace deft::memory {

class SharedDevice final : public Neighbours {
public:
    /// Never destroyed. Throws std::runtime_error if the driver rejects the device.
    static SharedDevice& of(CUdevice ordinal);
    /// The same, whether or not CUDA knows the device. It makes no CUDA call.
    static SharedDevice& of(const std::string& uuid, std::uint64_t total);

    /// The newest that of() has made, or null. The others follow through next().
    static SharedDevice* first();
    [[nodiscard]] SharedDevice* next() const { return next_; }

    SharedDevice(std::string uuid, std::uint64_t total, const std::string& dir);

    /// CU_DEVICE_INVALID while only OpenCL has used the device.
    [[nodiscard]] CUdevice ordinal() const { return ordinal_.load(); }
    /// For messages. Throws std::bad_alloc.
    [[nodiscard]] std::string name() const;
    [[nodiscard]] DeviceKey key() const { return key_of(uuid_); }
    [[nodiscard]] const std::string& uuid() const { return uuid_; }
    [[nodiscard]] const std::string& dir() const { return folder_.path(); }
    [[nodiscard]] std::uint64_t total() const { return total_; }

    // The quota.

    void set_quota(std::uint64_t bytes, const Account& account);
    bool may_raise_to(std::uint64_t charged) override;
    std::uint64_t room() override;
    void publish(const Amounts& amounts) override;
    /// Says once why an allocation was refused, if the process has a quota.
    void explain_quota(std::uint64_t bytes);

    // Reservations.

    /// Whether others rely on this process's figures being up to date.
    [[nodiscard]] bool is_relied_on() const { return has_request_ || has_quota_.load(); }
    /// Whether another reservation keeps memory here. A new one shows within a millisecond.
    bool has_promises();

    struct Look {
        policy::Promises promises;
        std::uint64_t moved = 0;  ///< For moved_since().
    };
    /// After a failure it warns once, and finds no promises.
    Look look();
    /// The bytes that have begun to move since then.
    std::uint64_t moved_since(const Look& look);

    /// Tells the others that this much is being allocated, for as long as it lives.
    class Move {
    public:
        Move() = default;
        Move(SharedDevice& device, std::uint64_t bytes);
        Move(Move&& other) noexcept;
        Move& operator=(Move&&) = delete;
        ~Move();

        [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

    private:
        SharedDevice* device_ = nullptr;
        std::uint64_t bytes_ = 0;
    };

    policy::Presence presence();
    void set_presence(policy::Presence presence);
    /// With the room that the process needs to come back.
    void set_parked(std::uint64_t needed);
    /// While a context may be ending, none of the process's memory counts as being on the device.
    void set_context_ending(bool ending);

    /// Shows that the process uses the device, if it holds that. Call it before taking any memory.
    void arrive();
    /// Shows that the process uses the device, which someone else holds. False, with a warning, if it cannot.
    bool set_borrowing(bool borrows);

private:
    using Lock = std::lock_guard<std::mutex>;

    // These need the lock. The first two throw std::runtime_error.
    shm::MemoryRecord& record();
    policy::AccountUse own_account();
    void write();
    std::vector<policy::Claim> read_holders();

    /// Also learns of the process's own reservation, which is settled once CUDA has started.
    void set_ordinal(CUdevice ordinal);
    void change_moving(std::uint64_t added, std::uint64_t ended);
    void start_keeping();

    std::atomic<CUdevice> ordinal_{CU_DEVICE_INVALID};
    const std::string uuid_;
    const std::uint64_t total_;
    const shm::Folder folder_;
    const std::string ledger_path_;
    SharedDevice* next_ = nullptr;
    bool has_request_ = false;
    bool is_exclusive_ = false;

    // Relaxed: a stale value only delays or repeats a look.
    std::atomic<std::chrono::nanoseconds> glanced_at_{};
    std::atomic<bool> has_promises_{false};

    std::atomic<bool> has_quota_{false};
    std::atomic<bool> is_kept_{false};
    WarnOnce warn_of_ledgers_;
    WarnOnce tell_of_quota_;

    std::mutex mutex_;
    policy::MemoryUse own_;
    Amounts amounts_;
    std::uint64_t allocating_ = 0;
    std::uint64_t needed_ = 0;
    bool context_ending_ = false;
    std::optional<shm::MemoryRecord> record_;
    std::uint64_t ledger_stamp_ = 0;
    std::chrono::nanoseconds read_holders_at_{0};
};

/// For a process that has collided with another, and is about to try again.
void step_back();

}  // namespace deft::memory
