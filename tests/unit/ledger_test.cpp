#include "shm/reservations/ledger.hpp"

#include <array>
#include <fstream>
#include <future>
#include <memory>
#include <set>

#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::shm {
namespace {

constexpr std::array<DeviceKey, 1> device{42};

Mapping<Ledger> map_ledger(const PrivateTable& folder) {
    const SharedFile file(folder.dir().append("/").append(ledger_name), Access::write,
                          {{ledger_magic, ledger_version}, sizeof(Ledger)});
    return file.map_as<Ledger>(Forks::excluded);
}

TEST_CASE("of two choices made from one view of the ledger, only the first counts") {
    const PrivateTable folder;
    Claimant first(folder.dir(), {.pid = 1});
    Claimant second(folder.dir(), {.pid = 2});
    first.look();
    second.look();
    CHECK(first.reserve({}, device));
    CHECK_FALSE(second.reserve({}, device));
    const auto holders = second.look().holders;
    REQUIRE(holders.size() == 1);
    CHECK(holders[0].owner.pid == 1);
}

TEST_CASE(
    "a reservation whose entry in a new ledger is taken moves, unless other processes know it by that") {
    const PrivateTable folder;
    const bool shared = GENERATE(false, true);
    Claimant holder(folder.dir(), {.pid = 1, .with_children = shared});
    holder.look();
    REQUIRE(holder.reserve({}, device));
    const ReservationId id = holder.id();
    ReservationKeeper keeper(std::move(holder).reservation());
    CHECK_FALSE(keeper.keep());
    std::filesystem::remove(keeper.path());
    auto newcomer = std::make_unique<Claimant>(folder.dir(), policy::Owner{.pid = 2});
    if (shared) {
        CHECK_THROWS_AS(keeper.keep(), std::runtime_error);
        newcomer.reset();
    }
    CHECK(keeper.keep());
    CHECK_FALSE(keeper.keep());
    CHECK(read_claims(folder.dir()).holders.at(0).covers(device[0]));
    CHECK((!shared || join_reservation(folder.dir(), id)));
}

TEST_CASE("a reservation outlasts damage that comes before its keeper") {
    const PrivateTable folder;
    Claimant holder(folder.dir(), {.pid = 7});
    holder.look();
    REQUIRE(holder.reserve({.exclusive = true}, device));
    const std::string path = folder.dir().append("/").append(ledger_name);
    std::ofstream(path) << std::string(GENERATE(std::size_t{0}, sizeof(Ledger)), '?');
    ReservationKeeper keeper(std::move(holder).reservation());
    CHECK(keeper.keep());
    const policy::Claim kept = read_claims(folder.dir()).holders.at(0);
    CHECK((kept.owner.pid == 7 && kept.need.exclusive && kept.covers(device[0])));
}

TEST_CASE("a newcomer is told to wait only if a truncated ledger had living holders") {
    const PrivateTable folder;
    auto holder = std::make_unique<Claimant>(folder.dir(), policy::Owner{});
    CHECK(Claimant(folder.dir(), {}).recovery_left(false).count() == 0);
    const bool lives = GENERATE(false, true);
    if (!lives) {
        holder.reset();
    }
    std::filesystem::resize_file(folder.dir().append("/").append(ledger_name),
                                 GENERATE(std::size_t{0}, sizeof(LedgerHeader)));
    CHECK((Claimant(folder.dir(), {}).recovery_left(false).count() > 0) == lives);
}

TEST_CASE("a process that stops in the middle of reserving holds nobody up") {
    const PrivateTable folder;
    const Claimant stopped(folder.dir(), {.pid = 1});
    Claimant other(folder.dir(), {.pid = 2});
    const auto ledger = map_ledger(folder);
    const Commit commit = Commit{}.next(stopped.id().entry);
    ledger->entries[commit.entry()].state =
        EntryState::of(stopped.id().generation, Stage::proposed, commit.number()).word;
    const bool after_its_swap = GENERATE(false, true);
    if (after_its_swap) {
        ledger->header.latest = commit.word;
    }
    const std::size_t holders = after_its_swap ? 1 : 0;
    CHECK(read_claims(folder.dir()).holders.size() == holders);
    CHECK(other.look().holders.size() == holders);
    CHECK(other.reserve({}, device));
    CHECK(read_claims(folder.dir()).holders.size() == holders + 1);
}

TEST_CASE("a reservation can be joined until someone has found it dead") {
    const PrivateTable folder;
    auto owner = std::make_unique<Claimant>(folder.dir(), policy::Owner{});
    Claimant other(folder.dir(), {});
    const ReservationId id = owner->id();
    owner->look();
    REQUIRE(owner->reserve({}, device));
    CHECK_FALSE(join_reservation(folder.dir(), {id.entry, id.generation + 1}));
    CHECK_FALSE(join_reservation(folder.dir(), {entry_count, id.generation}));
    owner.reset();
    auto child = join_reservation(folder.dir(), id);
    CHECK(other.look().holders.size() == 1);
    child.reset();
    CHECK(other.look().holders.empty());
    CHECK_FALSE(join_reservation(folder.dir(), id));
}

TEST_CASE("racing claimants each see all who came before") {
    const PrivateTable folder;
    constexpr std::size_t threads = 8;
    constexpr std::size_t each = 20;
    const auto take_next_numbers = [&folder] {
        std::vector<Claimant> held;
        while (held.size() < each) {
            Claimant& claimant = held.emplace_back(folder.dir(), policy::Owner{});
            while (!claimant.reserve({}, std::array<DeviceKey, 1>{claimant.look().holders.size()})) {
            }
        }
        return held;
    };
    std::array<std::shared_future<std::vector<Claimant>>, threads> racers;
    for (auto& racer : racers) {
        racer = std::async(std::launch::async, take_next_numbers);
    }
    for (const auto& racer : racers) {
        racer.wait();
    }
    std::set<DeviceKey> taken;
    for (const policy::Claim& holder : read_claims(folder.dir()).holders) {
        taken.insert(holder.devices.at(0));
    }
    CHECK(taken.size() == threads * each);
}

}  // namespace
}  // namespace deft::shm
