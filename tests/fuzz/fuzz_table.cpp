// A table and a ledger in use, which the input damages, and all that reads them.
//
// The input's first byte chooses the readers. The rest is a list of `Damage`.
#include <array>
#include <cstring>
#include <deque>

#include "cli/gpus/report.hpp"
#include "cli/status/format.hpp"
#include "placement/explain.hpp"
#include "policy/placement.hpp"
#include "predictor/planner.hpp"
#include "scheduler/planning/traffic_notice.hpp"
#include "scheduler/share_keeper.hpp"
#include "shm/file/container.hpp"
#include "shm/reservations/ledger.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/parked.hpp"
#include "shm/table/table_file.hpp"
#include "shm/table/watch.hpp"
#include "tests/fuzz/fuzzing.hpp"

namespace deft::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds start_time = 1000s;
constinit std::chrono::nanoseconds clock_time = start_time;

struct Damage {
    enum Kind : std::uint8_t { byte, half_word, word, time_from_now, kinds };

    std::uint8_t kind;
    std::uint8_t record;  ///< 0 for the header, then the slots or entries in use, and one beyond them.
    std::uint16_t offset;
    std::array<std::uint8_t, 8> value;
};

/// A file's header and the first of some records in it, which can be damaged and restored.
class Target {
public:
    template <typename Header, typename Records>
    Target(Header& header, Records& all)
        : header_(reinterpret_cast<std::uint8_t*>(&header), 2 * shm::cache_line),
          records_(reinterpret_cast<std::uint8_t*>(all.data()), records * sizeof all[0]),
          sound_header_(header_.begin(), header_.end()),
          sound_records_(records_.begin(), records_.end()) {}

    void restore() const {
        std::ranges::copy(sound_header_, header_.begin());
        std::ranges::copy(sound_records_, records_.begin());
    }

    void apply(const Damage& damage) const {
        const std::size_t record = damage.record % (records + 1);
        const std::size_t record_size = records_.size() / records;
        const std::span bytes =
            record == 0 ? header_ : records_.subspan((record - 1) * record_size, record_size);
        auto value = std::bit_cast<std::uint64_t>(damage.value);
        const int kind = damage.kind % Damage::kinds;
        if (kind == Damage::time_from_now) {
            value = shm::to_word(clock_time + std::chrono::microseconds(static_cast<std::int32_t>(value)));
        }
        const std::size_t size = std::array{1U, 4U, 8U, 8U}.at(static_cast<std::size_t>(kind));
        std::memcpy(&bytes[damage.offset % bytes.size() / size * size], &value, size);
    }

    static constexpr std::size_t records = 8;

private:
    std::span<std::uint8_t> header_;
    std::span<std::uint8_t> records_;
    std::vector<std::uint8_t> sound_header_;
    std::vector<std::uint8_t> sound_records_;
};

void set_busy(const shm::Membership& member, bool busy) {
    member.control().burst_since = shm::to_word(clock_time);
    member.publish(busy ? policy::Demand{.from = clock_time} : policy::Demand{},
                   busy ? shm::Status::has_work | shm::Status::in_burst : 0);
    shm::settle_all_gates(member.table());
}

/// An urgent member above a crowd, two reservations, and two processes in the queue.
struct Machine {
    Machine() {
        for (const int priority : {75, 50, 25, 25, 25, 25, 25}) {
            set_busy(members.emplace_back(lock_slot(), shm::Applicant{"member", priority, 0.1, {}}), true);
        }
        const std::array keys{snapshot.devices[0].key(), snapshot.devices[1].key()};
        for (std::size_t index = 0; index < 4; ++index) {
            shm::Claimant& claimant = claimants.emplace_back(
                dir, policy::Owner{.pid = 2, .name = "holder", .with_children = index == 0});
            claimant.look();
            if (index < keys.size()) {
                claimant.reserve({.exclusive = index == 1}, std::span(keys).subspan(index, 1));
            } else {
                claimant.wait_for({.memory = {.fraction = 0.5}}, keys);
            }
        }
        const auto join = [&] {
            auto joined = shm::join_reservation(dir, claimants[0].id());
            if (!joined) {
                std::abort();
            }
            return std::move(*joined);
        };
        ledger = join().ledger;
        keeper = std::make_unique<shm::ReservationKeeper>(join());
    }

    [[nodiscard]] std::unique_ptr<shm::LockedSlot> lock_slot() const {
        return shm::lock_slot(dir, snapshot.devices[0].uuid);
    }

    const std::string& dir = scratch_dir();
    placement::Snapshot snapshot{Nvml(), dir};
    const std::string table = dir + "/" + shm::table_file_name(snapshot.devices[0].uuid);
    const policy::Owner owner{1, shm::own_pid_namespace(), 0, "claimant", false};
    std::deque<shm::Membership> members;
    std::deque<shm::Claimant> claimants;
    shm::Mapping<shm::Ledger> ledger;
    std::unique_ptr<shm::ReservationKeeper> keeper;
};

void run_watchdogs(Machine& machine) {
    static scheduler::Meter meter;
    std::deque<scheduler::ShareKeeper> keepers;
    for (const shm::Membership& member : machine.members) {
        keepers.emplace_back(member, meter, 0.1).burst_begins(clock_time);
    }
    // Long enough for a minimum share to be owed. Then the urgent members go idle, and the crowd runs.
    for (const int pause_ms : {0, 3, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 1, 3, 7, -1, -1, 3, 3}) {
        if (pause_ms < 0) {
            set_busy(machine.members[machine.members[0].status().is(shm::Status::in_burst) ? 0 : 1], false);
        }
        clock_time += std::chrono::milliseconds(std::abs(pause_ms));
        for (const shm::Membership& member : machine.members) {
            require(keepers[member.index()].step(member.beat(clock_time), clock_time) >= 0ns,
                    "no pause is negative");
        }
    }
}

void run_bursts(Machine& machine) {
    for (const shm::Membership& member : machine.members) {
        shm::mark_parked(member, shm::begin_restore(member) / 2);
        shm::mark_resident(member);
        static_cast<void>(member.sees_other_namespace());
        set_busy(member, true);
        set_busy(member, false);
    }
    // A damaged heartbeat may lie ahead, but each one counts as life at one of these moments at most.
    const shm::Membership& lowest = machine.members.back();
    for (std::size_t moment = 0; moment <= Target::records && !lowest.gate().open(); ++moment) {
        clock_time += 2 * policy::forgotten_after;
        lowest.beat(clock_time);
    }
    require(lowest.gate().open(), "damage holds nobody for good");
}

void plan(Machine& machine) {
    const predictor::Workload workload{{{300us, 5us, 0, true}, {40us, 5us}, {2ms, 20us}}, 1, {"kernel"}};
    const shm::Membership& member = machine.members.back();
    const shm::Tuning tuning = member.statistics().tuning.load();
    predictor::Situation situation;
    situation.priority = member.status().priority();
    situation.deadline = predictor::deadline_for(workload, tuning.slo());
    member.for_each_other(
        clock_time, policy::forgotten_after, [&](const shm::Slot& slot, shm::Status status) {
            if (predictor::preempts(status.priority(), situation.priority, false)) {
                situation.rivals.push_back(
                    {status.priority(), scheduler::from_notice(slot.statistics.traffic.load())});
            }
        });
    const bool chooses = tuning.spacing() == Spacing{};
    predictor::predict(workload, situation,
                       chooses ? predictor::choose_spacing(workload, situation) : tuning.spacing());
    predictor::find_obstacle(workload, situation);
}

void show_status(Machine& machine) {
    const cli::Survey survey = cli::read_tables(machine.dir);
    require_safe_lines(cli::status_text(survey));
    require_safe_lines(cli::status_json(survey));
    static_cast<void>(shm::TableWatch(machine.table).sample());
}

void join_and_set(Machine& machine) {
    const shm::Membership newcomer(machine.lock_slot(), {"newcomer", 60, 0, {}});
    require(newcomer.status().is(shm::Status::member) && newcomer.status().priority() == 60,
            "a newcomer gets a clean slot");
    for (const shm::MemberInfo& member : shm::read_members(machine.table)) {
        shm::set_priority(machine.table, member, 40);
        shm::set_tuning(machine.table, member, {});
    }
    newcomer.leave();
    require(newcomer.gate().open(), "whoever leaves has an open gate");
}

void repair(Machine& machine) {
    // A member of its own, since a repair changes the object. It leaves the damaged slots to their owners.
    shm::Membership member(machine.lock_slot(), {"newcomer", 60, 0, {}});
    for (const shm::Membership& other : machine.members) {
        static_cast<void>(other.condition());
    }
    member.repair({"repaired", 60, 0, {}});
    require(member.condition() == shm::Condition::intact, "a repair succeeds");

    machine.keeper->keep();
    require(!machine.keeper->keep(), "a reservation that was recorded again stays");
}

void place(Machine& machine) {
    placement::Snapshot& snapshot = machine.snapshot;
    shm::Claimant claimant(machine.dir, machine.owner);
    snapshot.members[0] = shm::read_members(machine.table);
    snapshot.apply(claimant.look());
    const policy::Selection allowed{0, 1};
    placement::holders_text(snapshot, allowed);
    policy::exclusive_devices_of(0, snapshot.claims.holders);
    for (const bool exclusive : {false, true}) {
        const policy::Need need{.exclusive = exclusive, .memory = {.fraction = 0.1}};
        const auto chosen =
            policy::choose(snapshot.devices, snapshot.occupancies, allowed, need, snapshot.claims.queue);
        require(chosen.empty() || (chosen.size() == 1 && chosen[0] < allowed.size()),
                "a choice is an allowed one");
    }
    require(claimant.reserve({}, std::array{snapshot.devices[0].key()}),
            "nobody else has reserved meanwhile");
    shm::join_reservation(machine.dir, claimant.id());
}

void show_gpus(Machine& machine) {
    machine.snapshot.members[0] = shm::read_members(machine.table);
    machine.snapshot.apply(shm::read_claims(machine.dir));
    const cli::GpusReport report = cli::report_on(machine.snapshot, {});
    require_safe_lines(cli::gpus_text(report));
    require_safe_lines(cli::gpus_json(report));
}

}  // namespace

void try_input(std::string_view input) {
    static Machine machine = [] {
        ::setenv("SIMCUDA_DEVICES", "2", 1);
        return Machine();
    }();
    static shm::Table& table = machine.members[0].table();
    static const std::array targets{Target(table.header, table.controls),
                                    Target(table.header, table.statistics),
                                    Target(machine.ledger->header, machine.ledger->entries)};
    if (input.empty()) {
        return;
    }
    constexpr std::array readers{run_watchdogs, run_bursts, plan, show_status, join_and_set, repair, place};
    // Rarely the last, which reads all of /proc.
    const auto choice = static_cast<std::uint8_t>(input.front());
    const auto read = choice != UINT8_MAX ? readers.at(choice % readers.size()) : show_gpus;
    clock_time = start_time;
    std::ranges::for_each(targets, &Target::restore);
    for (input.remove_prefix(1); input.size() >= sizeof(Damage); input.remove_prefix(sizeof(Damage))) {
        Damage damage{};
        std::memcpy(&damage, input.data(), sizeof damage);
        targets.at(damage.kind / Damage::kinds % targets.size()).apply(damage);
    }
    try {
        read(machine);
    } catch (const std::runtime_error& error) {
        require(std::string_view(error.what()).find(machine.dir) != std::string_view::npos,
                "a refusal names the file");
    }
}

}  // namespace deft::fuzz

/// In place of shm/file/clock.cpp, so that an input runs the same way every time, and seconds cost nothing.
std::chrono::nanoseconds deft::shm::now() {
    return fuzz::clock_time;
}
