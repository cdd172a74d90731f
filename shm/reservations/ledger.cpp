#include "shm/reservations/ledger.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <map>
#include <stdexcept>

#include "shm/file/clock.hpp"
#include "support/relaxed.hpp"

namespace deft::shm {
namespace {

constexpr FileFormat ledger_format{{ledger_magic, ledger_version}, sizeof(Ledger)};

std::string path_in(const std::string& dir) {
    return fmt::format("{}/{}", dir, ledger_name);
}

template <std::size_t Size>
void store(KeyList<Size>& list, std::span<const DeviceKey> keys) {
    const std::size_t count = std::min(keys.size(), Size);
    for (std::size_t i = 0; i < count; ++i) {
        list.keys[i].store(keys[i], relaxed);
    }
    list.count.store(count, relaxed);
}

template <std::size_t Size>
std::vector<DeviceKey> load(const KeyList<Size>& list) {
    std::vector<DeviceKey> keys(std::min<std::uint64_t>(list.count.load(relaxed), Size));
    for (std::size_t i = 0; i < keys.size(); ++i) {
        keys[i] = list.keys[i].load(relaxed);
    }
    return keys;
}

void store(StoredSize& stored, const MemorySize& size) {
    stored.bytes.store(size.bytes, relaxed);
    stored.ppm.store(static_cast<std::uint64_t>(std::llround(size.fraction * parts_per_million)), relaxed);
}

MemorySize load(const StoredSize& stored) {
    return {stored.bytes.load(relaxed),
            std::min(static_cast<double>(stored.ppm.load(relaxed)) / parts_per_million, 1.0)};
}

void store(LedgerEntry& entry, const policy::Need& need) {
    entry.count.store(need.count, relaxed);
    entry.exclusive.store(need.exclusive ? 1 : 0, relaxed);
    entry.priority.store(static_cast<std::uint16_t>(need.priority), relaxed);
    entry.borrowing_depth.store(need.borrowing_depth, relaxed);
    store(entry.memory, need.memory);
    store(entry.memory_ceiling, need.memory_ceiling);
}

void enrol(Ledger& ledger, std::uint32_t index, const policy::Claim& claim) {
    const policy::Owner& owner = claim.owner;
    LedgerEntry& own = ledger.entries[index];
    own.extended_for.store(claim.counts_memory ? claim.serial : 0, relaxed);
    own.account.store(owner.account, relaxed);
    own.arrival.store(0, relaxed);
    own.pid_namespace.store(owner.pid_namespace, relaxed);
    own.pid.store(owner.pid, relaxed);
    own.uid.store(owner.uid, relaxed);
    own.with_children.store(owner.with_children ? 1 : 0, relaxed);
    own.name.store(owner.name);
    std::uint32_t used = ledger.header.entries_used.load();
    while (used <= index && !ledger.header.entries_used.compare_exchange_weak(used, index + 1)) {
    }
}

bool holds(EntryState state, ReservationId id) {
    return state.stage() == Stage::held && state.generation() == id.generation;
}

policy::Claim describe(const LedgerEntry& entry, std::uint32_t index, EntryState state, bool held) {
    const bool extended = entry.extended_for.load(relaxed) == state.generation();
    const auto time = now();
    const auto silence = age(entry.heartbeat.load(relaxed), time);
    return {.id = index,
            .owner = {entry.pid.load(relaxed), entry.pid_namespace.load(relaxed), entry.uid.load(relaxed),
                      entry.name.load(), entry.with_children.load(relaxed) != 0,
                      extended ? entry.account.load(relaxed) : 0},
            .need = {entry.count.load(relaxed), entry.exclusive.load(relaxed) != 0,
                     entry.priority.load(relaxed), load(entry.memory), load(entry.memory_ceiling),
                     extended ? entry.borrowing_depth.load(relaxed) : 0},
            .devices = held ? load(entry.chosen) : load(entry.allowed),
            .age = std::max(age(entry.since.load(relaxed), time), std::chrono::nanoseconds(0)),
            .stopped = !held && (silence > queue_silence || silence < -queue_silence),
            .serial = state.generation(),
            .counts_memory = extended};
}

bool is_proposal(EntryState state, Commit commit) {
    return state.word == EntryState::of(state.generation(), Stage::proposed, commit.number()).word;
}

void mark_as_held(Ledger& ledger, Commit commit) {
    auto& word = ledger.entries[commit.entry()].state;
    if (EntryState state{word.load()}; is_proposal(state, commit)) {
        word.compare_exchange_strong(state.word, EntryState::of(state.generation(), Stage::held).word);
    }
}

/// The entry's state, which is vacant if its processes have died. With write access that is made final, or a
/// late child could join a reservation whose devices have been given away.
EntryState living_state(const SharedFile& file, Ledger& ledger, std::uint32_t index, Access access) {
    auto& word = ledger.entries[index].state;
    EntryState state{word.load()};
    if (state.stage() == Stage::vacant || file.locked_by_another(entry_offset(index))) {
        return state;
    }
    // A failed swap gives the state of whoever has come since.
    return access == Access::read || word.compare_exchange_strong(state.word, 0) ? EntryState{} : state;
}

/// Of the queue, only those that came before `arrival`.
policy::Claims scan(const SharedFile& file, Ledger& ledger, Access access, std::uint64_t arrival) {
    policy::Claims claims;
    std::multimap<std::uint64_t, policy::Claim> queue;
    const Commit latest{ledger.header.latest.load()};
    const std::uint32_t used = std::min(ledger.header.entries_used.load(), entry_count);
    for (std::uint32_t index = 0; index < used; ++index) {
        const EntryState state = living_state(file, ledger, index, access);
        const LedgerEntry& entry = ledger.entries[index];
        if (state.stage() == Stage::held || (index == latest.entry() && is_proposal(state, latest))) {
            claims.holders.push_back(describe(entry, index, state, true));
        } else if (const std::uint64_t place = entry.arrival.load(relaxed);
                   state.stage() != Stage::vacant && place != 0 && place < arrival) {
            queue.emplace(place, describe(entry, index, state, false));
        }
    }
    for (auto& [place, claim] : queue) {
        claims.queue.push_back(std::move(claim));
    }
    return claims;
}

void note_loss(Ledger& ledger) {
    ledger.header.loss_seen.store(to_word(now()), relaxed);
}

/// Locks outlast a truncation, so they tell a wiped ledger from a new one.
Mapping<Ledger> map_and_note_loss(const SharedFile& file, const std::string& path, Forks forks) {
    auto ledger = file.map_as<Ledger>(forks);
    const auto looks_new = [&] { return file.was_extended() || ledger->header.first_used.load() == 0; };
    // The second look, since the lock may be that of a new ledger's first claimant.
    if (looks_new() && has_locks(path) && looks_new()) {
        note_loss(*ledger);
    }
    return ledger;
}

Forks forks_of(const policy::Claim& claim) {
    return claim.owner.with_children ? Forks::included : Forks::excluded;
}

}  // namespace

policy::Claims read_claims(const std::string& dir) {
    const std::string path = path_in(dir);
    if (::access(path.c_str(), F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR)) {
        return {};
    }
    const SharedFile file(path, Access::read, ledger_format);
    return scan(file, *file.map_as<Ledger>(Forks::excluded), Access::read, UINT64_MAX);
}

std::uint64_t stamp_of_ledger(const std::string& path) {
    const int fd = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) {
        return 0;
    }
    std::array<char, offsetof(LedgerHeader, reserved)> header{};
    const bool read = ::pread(fd, header.data(), header.size(), 0) > 0;
    ::close(fd);
    return read ? stable_hash({header.data(), header.size()}) : 0;
}

std::optional<Reservation> join_reservation(const std::string& dir, ReservationId id) {
    if (id.entry >= entry_count) {
        return std::nullopt;
    }
    const std::string path = path_in(dir);
    const SharedFile file(path, Access::write, ledger_format);
    auto ledger = map_and_note_loss(file, path, Forks::included);
    LedgerEntry& entry = ledger->entries[id.entry];
    for (EntryState state{entry.state.load()};
         holds(state, id) && file.try_lock(entry_offset(id.entry), Lock::shared);) {
        // Copied before the swap, which fails if the entry has been wiped meanwhile.
        policy::Claim claim = describe(entry, id.entry, state, true);
        // The new stamp defeats anyone who found no lock a moment ago and is about to vacate the entry.
        if (entry.state.compare_exchange_strong(
                state.word, EntryState::of(id.generation, Stage::held, state.stamp() + 1).word)) {
            return Reservation{dir, id, std::move(claim), std::move(ledger), file.identity()};
        }
    }
    return std::nullopt;
}

ReservationKeeper::ReservationKeeper(Reservation&& reservation)
    : folder_(reservation.dir), path_(path_in(folder_.path())), held_(std::move(reservation)) {
    end_guard(held_.ledger.get());
}

bool ReservationKeeper::keep() {
    const BusUnblocked unblocked;
    Ledger& ledger = *held_.ledger;
    if (!guarded_) {
        guard_mapping(&ledger, sizeof ledger, forks_of(held_.claim));
        guarded_ = true;
    }
    if (is_gone(path_, held_.file)) {
        return enter_present_file();
    }
    // The look comes first, since a truncation shows only once the mapping is touched.
    if (condition_of(ledger.header.signature, ledger_format.signature) == Condition::intact &&
        holds({ledger.entries[held_.id.entry].state.load()}, held_.id) && !is_cut_off(&ledger)) {
        return false;
    }
    if (!reattach(&ledger, path_, held_.file, ledger_format)) {
        throw std::runtime_error(fmt::format("{} was truncated and cannot be repaired; remove it", path_));
    }
    if (condition_of(ledger.header.signature, ledger_format.signature) == Condition::other_version) {
        return enter_present_file();  // Which says so.
    }
    record(ledger);
    restore(ledger.header.signature, ledger_format.signature);
    return true;
}

bool ReservationKeeper::enter_present_file() {
    folder_.require_if_restricted();
    const SharedFile file(ensure_file(folder_.path(), ledger_name, ledger_format), Access::write,
                          ledger_format);
    auto ledger = file.map_as<Ledger>(forks_of(held_.claim));
    // The processes that share a reservation know it by its entry, so only one that is not shared can move.
    const std::uint32_t choices = held_.claim.owner.with_children ? 1 : entry_count;
    for (std::uint32_t step = 0; step < choices; ++step) {
        const std::uint32_t index = (held_.id.entry + step) % entry_count;
        const EntryState state = living_state(file, *ledger, index, Access::write);
        const bool lost = !holds(state, held_.id);
        if ((!lost || state.stage() == Stage::vacant) && file.try_lock(entry_offset(index), Lock::shared)) {
            held_.id.entry = index;
            if (lost) {
                record(*ledger);
            }
            held_.ledger = std::move(ledger);
            held_.file = file.identity();
            return lost;
        }
    }
    throw std::runtime_error(
        fmt::format("{} was replaced, and another process has taken its entry; start this one again", path_));
}

void ReservationKeeper::record(Ledger& ledger) const {
    note_loss(ledger);  // Other holders may not be back yet.
    LedgerEntry& own = ledger.entries[held_.id.entry];
    enrol(ledger, held_.id.entry, held_.claim);
    store(own, held_.claim.need);
    store(own.chosen, held_.claim.devices);
    own.since.store(to_word(now()), relaxed);
    own.state.store(EntryState::of(held_.id.generation, Stage::held).word);
}

Claimant::Claimant(const std::string& dir, const policy::Owner& owner)
    : path_(ensure_file(dir, ledger_name, ledger_format)) {
    const SharedFile file(path_, Access::write, ledger_format);
    own_ = {dir, {}, {.owner = owner}, map_and_note_loss(file, path_, Forks::excluded), file.identity()};
    std::uint64_t never = 0;
    own_.ledger->header.first_used.compare_exchange_strong(never, to_word(now()));
    // Vacated before it is locked, or the new lock would bring a dead reservation back for a while.
    while (living_state(file, *own_.ledger, own_.id.entry, Access::write).stage() != Stage::vacant ||
           !file.try_lock(entry_offset(own_.id.entry), Lock::sole)) {
        if (++own_.id.entry == entry_count) {
            throw std::runtime_error(
                fmt::format("{} is full, with {} processes; end some of them", path_, entry_count));
        }
    }
    occupy();
    if (owner.with_children && file.try_lock(entry_offset(own_.id.entry), Lock::shared)) {
        file.keep_across_exec();
    }
}

void Claimant::occupy() {
    // Not a count, which would start again in a new ledger while old environments still name it.
    own_.id.generation = std::max(static_cast<std::uint32_t>(to_word(now())), 1U);
    own_.claim.serial = own_.id.generation;
    own_.claim.counts_memory = true;
    enrol(*own_.ledger, own_.id.entry, own_.claim);
    entry().state.store(EntryState::of(own_.id.generation, Stage::choosing).word);
}

bool Claimant::withdraw_if_disturbed() {
    const BusUnblocked unblocked;
    if (!is_gone(path_, own_.file) &&
        condition_of(own_.ledger->header.signature, ledger_format.signature) == Condition::intact &&
        EntryState{entry().state.load()}.generation() == own_.id.generation &&
        !is_cut_off(own_.ledger.get())) {
        return false;
    }
    withdraw();
    return true;
}

void Claimant::withdraw() {
    const BusUnblocked unblocked;
    entry().state.store(0);  // A descriptor that was kept for the children still locks the entry.
}

std::chrono::nanoseconds Claimant::recovery_left(bool suspects) const {
    using std::chrono::nanoseconds;
    const auto left_since = [](const std::atomic<std::uint64_t>& moment) {
        constexpr auto recovery = nanoseconds(ReservationKeeper::interval) * 3 / 2;
        const std::uint64_t word = moment.load(relaxed);  // Before the clock is read, or it may lie ahead.
        const nanoseconds passed = age(word, now());
        return passed.count() >= 0 && passed < recovery ? recovery - passed : nanoseconds(0);
    };
    const BusUnblocked unblocked;
    const LedgerHeader& header = own_.ledger->header;
    return std::max(left_since(header.loss_seen), suspects ? left_since(header.first_used) : nanoseconds(0));
}

policy::Claims Claimant::look() {
    // Opened afresh, so that no descriptor stays in the application.
    const SharedFile file(path_, Access::write, ledger_format);
    if (!file.locked_by_another(entry_offset(own_.id.entry))) {
        throw std::runtime_error(
            fmt::format("{} was replaced while in use; start this process again", path_));
    }
    seen_ = {own_.ledger->header.latest.load()};
    mark_as_held(*own_.ledger, seen_);
    return scan(file, *own_.ledger, Access::write, arrival_ != 0 ? arrival_ : UINT64_MAX);
}

bool Claimant::reserve(const policy::Need& need, std::span<const DeviceKey> devices) {
    const BusUnblocked unblocked;
    LedgerEntry& own = entry();
    const Commit commit = seen_.next(own_.id.entry);
    own_.claim.need = need;
    own_.claim.devices.assign(devices.begin(), devices.end());
    store(own, need);
    store(own.chosen, devices);
    const std::uint64_t waiting_since = own.since.exchange(to_word(now()), relaxed);
    own.state.store(EntryState::of(own_.id.generation, Stage::proposed, commit.number()).word);
    if (Commit expected = seen_;
        !own_.ledger->header.latest.compare_exchange_strong(expected.word, commit.word)) {
        own.since.store(waiting_since, relaxed);
        own.state.store(EntryState::of(own_.id.generation, Stage::choosing).word);
        return false;
    }
    mark_as_held(*own_.ledger, commit);
    return true;
}

void Claimant::wait_for(const policy::Need& need, std::span<const DeviceKey> allowed) {
    const BusUnblocked unblocked;
    LedgerEntry& own = entry();
    store(own, need);
    store(own.allowed, allowed);
    own.heartbeat.store(to_word(now()), relaxed);
    if (arrival_ == 0) {
        arrival_ = own_.ledger->header.arrivals.fetch_add(1, relaxed) % (UINT64_MAX / 2) +
                   1;  // Never 0 or the most.
        own.since.store(to_word(now()), relaxed);
        own.arrival.store(arrival_, relaxed);
    }
    own.state.store(EntryState::of(own_.id.generation, Stage::choosing).word);
}

}  // namespace deft::shm
