#include "shm/reservations/ledger.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <map>
#include <stdexcept>

#include "shm/file/clock.hpp"

namespace deft::shm {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;  // See ledger_layout.hpp.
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
    store(entry.memory, need.memory);
    store(entry.memory_ceiling, need.memory_ceiling);
}

void enrol(Ledger& ledger, std::uint32_t index, const policy::Owner& owner) {
    LedgerEntry& own = ledger.entries[index];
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

policy::Claim describe(const LedgerEntry& entry, std::uint32_t index, bool held) {
    const auto time = now();
    const auto silence = age(entry.heartbeat.load(relaxed), time);
    return {.id = index,
            .owner = {entry.pid.load(relaxed), entry.pid_namespace.load(relaxed), entry.uid.load(relaxed),
                      entry.name.load(), entry.with_children.load(relaxed) != 0},
            .need = {entry.count.load(relaxed), entry.exclusive.load(relaxed) != 0,
                     entry.priority.load(relaxed), load(entry.memory), load(entry.memory_ceiling)},
            .devices = held ? load(entry.chosen) : load(entry.allowed),
            .age = std::max(age(entry.since.load(relaxed), time), std::chrono::nanoseconds(0)),
            .stopped = !held && (silence > queue_silence || silence < -queue_silence)};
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
            claims.holders.push_back(describe(entry, index, true));
        } else if (const std::uint64_t place = entry.arrival.load(relaxed);
                   state.stage() != Stage::vacant && place != 0 && place < arrival) {
            queue.emplace(place, describe(entry, index, false));
        }
    }
    for (auto& [place, claim] : queue) {
        claims.queue.push_back(std::move(claim));
    }
    return claims;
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

Mapping<Ledger> join_reservation(const std::string& dir, ReservationId id) {
    if (id.entry >= entry_count) {
        return nullptr;
    }
    const SharedFile file(path_in(dir), Access::write, ledger_format);
    auto ledger = file.map_as<Ledger>(Forks::included);
    auto& word = ledger->entries[id.entry].state;
    // The new stamp defeats anyone who found no lock a moment ago and is about to vacate the entry.
    for (EntryState state{word.load()};
         holds(state, id) && file.try_lock(entry_offset(id.entry), Lock::shared);) {
        if (word.compare_exchange_strong(
                state.word, EntryState::of(id.generation, Stage::held, state.stamp() + 1).word)) {
            return ledger;
        }
    }
    return nullptr;
}

ReservationKeeper::ReservationKeeper(const std::string& dir, ReservationId id, const Ledger& ledger)
    : folder_(dir), path_(path_in(folder_.path())), id_(id) {
    const BusUnblocked unblocked;
    claim_ = describe(ledger.entries[id.entry], id.entry, true);
}

bool ReservationKeeper::keep() {
    const BusUnblocked unblocked;
    if (!ledger_ || is_gone(path_, file_)) {
        return enter_present_file();
    }
    const auto is_recorded = [this] {
        return condition_of(ledger_->header.signature, ledger_format.signature) == Condition::intact &&
               holds({ledger_->entries[id_.entry].state.load()}, id_);
    };
    // The look comes first, since a truncation shows only once the mapping is touched.
    if (is_recorded() && !is_cut_off(ledger_.get())) {
        return false;
    }
    if (!reattach(ledger_.get(), path_, file_, ledger_format)) {
        throw std::runtime_error(fmt::format("{} was truncated and cannot be repaired; remove it", path_));
    }
    if (condition_of(ledger_->header.signature, ledger_format.signature) == Condition::other_version) {
        return enter_present_file();  // Which says so.
    }
    record(*ledger_);
    restore(ledger_->header.signature, ledger_format.signature);
    return true;
}

bool ReservationKeeper::enter_present_file() {
    folder_.require_if_restricted();
    const SharedFile file(ensure_file(folder_.path(), ledger_name, ledger_format), Access::write,
                          ledger_format);
    auto ledger = file.map_as<Ledger>(claim_.owner.with_children ? Forks::included : Forks::excluded);
    // The processes that share a reservation know it by its entry, so only one that is not shared can move.
    const std::uint32_t choices = claim_.owner.with_children ? 1 : entry_count;
    for (std::uint32_t step = 0; step < choices; ++step) {
        const std::uint32_t index = (id_.entry + step) % entry_count;
        const EntryState state = living_state(file, *ledger, index, Access::write);
        const bool lost = !holds(state, id_);
        // In the first ledger, a claimant has its own entry locked already.
        if ((!lost || state.stage() == Stage::vacant) &&
            (file.try_lock(entry_offset(index), Lock::shared) || !lost)) {
            id_.entry = index;
            if (lost) {
                record(*ledger);
            }
            ledger_ = std::move(ledger);
            file_ = file.identity();
            return lost;
        }
    }
    throw std::runtime_error(
        fmt::format("{} was replaced, and another process has taken its entry; start this one again", path_));
}

void ReservationKeeper::record(Ledger& ledger) const {
    LedgerEntry& own = ledger.entries[id_.entry];
    enrol(ledger, id_.entry, claim_.owner);
    store(own, claim_.need);
    store(own.chosen, claim_.devices);
    own.since.store(to_word(now()), relaxed);
    own.state.store(EntryState::of(id_.generation, Stage::held).word);
}

Claimant::Claimant(const std::string& dir, const policy::Owner& owner)
    : path_(ensure_file(dir, ledger_name, ledger_format)) {
    const SharedFile file(path_, Access::write, ledger_format);
    ledger_ = file.map_as<Ledger>(Forks::excluded);
    file_ = file.identity();
    // Vacated before it is locked, or the new lock would bring a dead reservation back for a while.
    while (living_state(file, *ledger_, id_.entry, Access::write).stage() != Stage::vacant ||
           !file.try_lock(entry_offset(id_.entry), Lock::sole)) {
        if (++id_.entry == entry_count) {
            throw std::runtime_error(
                fmt::format("{} is full, with {} processes; end some of them", path_, entry_count));
        }
    }
    occupy(owner);
    std::uint64_t never = 0;
    ledger_->header.first_used.compare_exchange_strong(never, to_word(now()), relaxed);
    if (owner.with_children && file.try_lock(entry_offset(id_.entry), Lock::shared)) {
        file.keep_across_exec();
    }
}

void Claimant::occupy(const policy::Owner& owner) {
    enrol(*ledger_, id_.entry, owner);
    // Not a count, which would start again in a new ledger while old environments still name it.
    id_.generation = static_cast<std::uint32_t>(to_word(now()));
    entry().state.store(EntryState::of(id_.generation, Stage::choosing).word);
}

bool Claimant::withdraw_if_disturbed() {
    const BusUnblocked unblocked;
    if (!is_gone(path_, file_) &&
        condition_of(ledger_->header.signature, ledger_format.signature) == Condition::intact &&
        EntryState{entry().state.load()}.generation() == id_.generation && !is_cut_off(ledger_.get())) {
        return false;
    }
    withdraw();
    return true;
}

void Claimant::withdraw() {
    const BusUnblocked unblocked;
    entry().state.store(0);  // A descriptor that was kept for the children still locks the entry.
}

std::chrono::nanoseconds Claimant::recovery_left() const {
    constexpr auto recovery = std::chrono::nanoseconds(ReservationKeeper::interval) * 3 / 2;
    const BusUnblocked unblocked;
    const auto used_for = age(ledger_->header.first_used.load(relaxed), now());
    return used_for.count() >= 0 && used_for < recovery ? recovery - used_for : std::chrono::nanoseconds(0);
}

policy::Claims Claimant::look() {
    // Opened afresh, so that no descriptor stays in the application.
    const SharedFile file(path_, Access::write, ledger_format);
    if (!file.locked_by_another(entry_offset(id_.entry))) {
        throw std::runtime_error(
            fmt::format("{} was replaced while in use; start this process again", path_));
    }
    seen_ = {ledger_->header.latest.load()};
    mark_as_held(*ledger_, seen_);
    return scan(file, *ledger_, Access::write, arrival_ != 0 ? arrival_ : UINT64_MAX);
}

bool Claimant::reserve(const policy::Need& need, std::span<const DeviceKey> devices) {
    const BusUnblocked unblocked;
    LedgerEntry& own = entry();
    const Commit commit = seen_.next(id_.entry);
    store(own, need);
    store(own.chosen, devices);
    const std::uint64_t waiting_since = own.since.exchange(to_word(now()), relaxed);
    own.state.store(EntryState::of(id_.generation, Stage::proposed, commit.number()).word);
    if (Commit expected = seen_;
        !ledger_->header.latest.compare_exchange_strong(expected.word, commit.word)) {
        own.since.store(waiting_since, relaxed);
        own.state.store(EntryState::of(id_.generation, Stage::choosing).word);
        return false;
    }
    mark_as_held(*ledger_, commit);
    return true;
}

void Claimant::wait_for(const policy::Need& need, std::span<const DeviceKey> allowed) {
    const BusUnblocked unblocked;
    LedgerEntry& own = entry();
    store(own, need);
    store(own.allowed, allowed);
    own.heartbeat.store(to_word(now()), relaxed);
    if (arrival_ == 0) {
        arrival_ =
            ledger_->header.arrivals.fetch_add(1, relaxed) % (UINT64_MAX / 2) + 1;  // Never 0 or the most.
        own.since.store(to_word(now()), relaxed);
        own.arrival.store(arrival_, relaxed);
    }
    own.state.store(EntryState::of(id_.generation, Stage::choosing).word);
}

}  // namespace deft::shm
