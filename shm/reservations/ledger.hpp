// Reservations and their queue. Failures throw std::runtime_error, naming the cause and the fix.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "policy/claim.hpp"
#include "shm/file/shared_file.hpp"
#include "shm/reservations/ledger_layout.hpp"

namespace deft::shm {

inline constexpr std::string_view ledger_name = "placement.ledger";

/// A process in the queue that is silent for this long is passed over, until it runs again.
inline constexpr std::chrono::seconds queue_silence{3};

/// Names a reservation to the processes that share it.
struct ReservationId {
    std::uint32_t entry = 0;
    std::uint32_t generation = 0;
};

/// The claims of living processes. Needs only read access, and creates nothing.
policy::Claims read_claims(const std::string& dir);

/// Keeps a reservation alive for as long as the mapping lasts, here or in a fork. Null if it has ended.
Mapping<Ledger> join_reservation(const std::string& dir, ReservationId id);

/// Keeps a reservation on record when the ledger is overwritten, truncated, deleted or replaced. For one
/// thread.
class ReservationKeeper {
public:
    /// How often keep() is to be called.
    static constexpr std::chrono::seconds interval{1};

    /// `ledger` has the reservation now.
    ReservationKeeper(const std::string& dir, ReservationId id, const Ledger& ledger);

    /// True if the reservation was lost, and is recorded again.
    bool keep();

    [[nodiscard]] const std::string& path() const { return path_; }

private:
    bool enter_present_file();
    void record(Ledger& ledger) const;

    Folder folder_;
    std::string path_;
    ReservationId id_;
    policy::Claim claim_;
    Mapping<Ledger> ledger_;
    FileIdentity file_;
};

/// This process's entry. The claim ends with this object, or with the process.
class Claimant {
public:
    /// Creates the ledger if need be. It claims nothing yet.
    Claimant(const std::string& dir, const policy::Owner& owner);

    /// The holders, and those ahead in the queue: what the next reserve() is decided on.
    policy::Claims look();

    /// False if someone else has reserved since look(), so that the choice must be made again.
    bool reserve(const policy::Need& need, std::span<const DeviceKey> devices);

    /// Joins the queue, or shows that it is still there.
    void wait_for(const policy::Need& need, std::span<const DeviceKey> allowed);

    /// True if the ledger has been overwritten, truncated, deleted or replaced. This object is then of no
    /// more use.
    bool withdraw_if_disturbed();

    /// Leaves the entry to others. This object is then of no more use.
    void withdraw();

    /// If this ledger is new or was wiped: how much longer the holders of a lost one may take to come back.
    [[nodiscard]] std::chrono::nanoseconds recovery_left() const;

    [[nodiscard]] ReservationId id() const { return id_; }
    [[nodiscard]] const Ledger& ledger() const { return *ledger_; }

private:
    [[nodiscard]] LedgerEntry& entry() const { return ledger_->entries[id_.entry]; }
    void occupy(const policy::Owner& owner);

    std::string path_;
    Mapping<Ledger> ledger_;
    FileIdentity file_;
    ReservationId id_;
    Commit seen_;
    std::uint64_t arrival_ = 0;
};

}  // namespace deft::shm
