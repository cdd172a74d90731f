// Reservations and their queue. Failures throw std::runtime_error, naming the cause and the fix.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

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

/// Changes with each new reservation, and is 0 without a ledger. Far quicker than reading the claims.
std::uint64_t stamp_of_ledger(const std::string& path);

/// A process's hold on a reservation, which lasts as long as the mapping does.
struct Reservation {
    std::string dir;
    ReservationId id;
    policy::Claim claim;  ///< The process's own copy, which no damage to the ledger reaches.
    Mapping<Ledger> ledger;
    FileIdentity file;
};

/// The hold passes to forks too. Empty if the reservation has ended.
std::optional<Reservation> join_reservation(const std::string& dir, ReservationId id);

/// Keeps a reservation on record when the ledger is overwritten, truncated, deleted or replaced. For one
/// thread at a time.
class ReservationKeeper {
public:
    /// How often keep() is to be called.
    static constexpr std::chrono::seconds interval{1};

    /// Until the first keep() the mapping is neither touched nor guarded, so it needs no handler of SIGBUS.
    /// If this throws, `reservation` is as it was.
    explicit ReservationKeeper(Reservation&& reservation);

    /// True if the reservation was lost, and is recorded again.
    bool keep();

    [[nodiscard]] const std::string& path() const { return path_; }

private:
    bool enter_present_file();
    void record(Ledger& ledger) const;

    Folder folder_;
    std::string path_;
    Reservation held_;
    bool guarded_ = false;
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

    /// How much longer holders that have lost their entries may take to come back. A new ledger cannot tell
    /// whether an earlier one had holders, so the caller says whether it `suspects` that.
    [[nodiscard]] std::chrono::nanoseconds recovery_left(bool suspects) const;

    [[nodiscard]] ReservationId id() const { return own_.id; }
    [[nodiscard]] const policy::Claim& claim() const { return own_.claim; }

    /// After reserve(). This object is of no more use once the result has been moved from.
    [[nodiscard]] Reservation&& reservation() && { return std::move(own_); }

private:
    [[nodiscard]] LedgerEntry& entry() const { return own_.ledger->entries[own_.id.entry]; }
    void occupy();

    std::string path_;
    Reservation own_;
    Commit seen_;
    std::uint64_t arrival_ = 0;
};

}  // namespace deft::shm
