// A table and a ledger in use, which the input damages, and all that reads them.
//
// The input's first byte chooses the readers. The rest is a list of `Damage`.
#include <array>
#include <cstring>
#include <deque>

#include "cli/gpus/report.hpp"
#include "cli/status/format.hpp"
#include "interpose/scheduling/demand_notice.hpp"
#include "placement/explain.hpp"
#include "policy/placement.hpp"
#include "predictor/planner.hpp"
#include "shm/file/container.hpp"
#include "shm/file/watch.hpp"
#include "shm/reservations/ledger.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/parked.hpp"
#include "shm/table/rotation.hpp"
#include "shm/table/turns.hpp"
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

/// The start of a file, which can be damaged and restored.
class Target {
public:
    template <typename Contents>
    Target(Contents& contents, std::size_t record_size)
        : bytes_(reinterpret_cast<std::uint8_t*>(&contents)),
          record_size_(record_size),
          sound_(bytes_, bytes_ + sizeof contents.header + records * record_size) {}

    void restore() const { std::ranges::copy(sound_, bytes_); }

    void apply(const Damage& damage) const {
        const std::size_t record = damage.record % (records + 1);
        const std::size_t offset = record == 0 ? damage.offset % (2 * shm::cache_line)
                                               : sound_.size() - (records + 1 - record) * record_size_ +
                                                     damage.offset % record_size_;
        auto value = std::bit_cast<std::uint64_t>(damage.value);
        const int kind = damage.kind % Damage::kinds;
        if (kind == Damage::time_from_now) {
            value = shm::to_word(clock_time + std::chrono::microseconds(static_cast<std::int32_t>(value)));
        }
        const std::size_t size = std::array{1U, 4U, 8U, 8U}.at(static_cast<std::size_t>(kind));
        std::memcpy(bytes_ + offset / size * size, &value, size);
    }

    static constexpr std::size_t records = 8;

private:
    std::uint8_t* bytes_;
    std::size_t record_size_;
    std::vector<std::uint8_t> sound_;
};

/// An urgent member above a crowd, two reservations, and two processes in the queue.
struct Machine {
    Machine() {
        for (const int priority : {75, 50, 25, 25, 25, 25, 25}) {
            const shm::Membership& member = members.emplace_back(dir, snapshot.devices[0].uuid,
                                                                 shm::Applicant{"member", priority, 0.1, {}});
            member.begin_burst(clock_time);
            shm::get_in_line(member, clock_time);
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
        ledger = shm::join_reservation(dir, claimants[0].id());
    }

    const std::string& dir = scratch_dir();
    placement::Snapshot snapshot{Nvml(), dir};
    const std::string table = dir + "/" + shm::table_file_name(snapshot.devices[0].uuid);
    const policy::Owner owner{1, shm::own_pid_namespace(), 0, "claimant", false};
    std::deque<shm::Membership> members;
    std::deque<shm::Claimant> claimants;
    shm::Mapping<shm::Ledger> ledger;
};

void run_watchdogs(Machine& machine) {
    std::deque<std::pair<shm::TurnTaker, shm::Rotation>> watchdogs;
    for (const shm::Membership& member : machine.members) {
        watchdogs.emplace_back(shm::TurnTaker(member.table(), member.index(), 0.1), shm::Rotation(member));
    }
    // Long enough for a turn to be owed. Then the urgent member goes idle, and the line moves.
    for (const int pause_ms : {0, 3, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 90, 1, 3, 7, -1, -1, 3, 3}) {
        if (pause_ms < 0) {
            machine.members[machine.members[0].status().active() ? 0 : 1].turn_idle();
        }
        clock_time += std::chrono::milliseconds(std::abs(pause_ms));
        for (const shm::Membership& member : machine.members) {
            member.beat(clock_time);
            auto& [turns, rotation] = watchdogs[member.index()];
            require(turns.step(clock_time) >= 0ns && rotation.step(clock_time) >= 0ns,
                    "no pause is negative");
        }
    }
}

void run_bursts(Machine& machine) {
    for (const shm::Membership& member : machine.members) {
        shm::mark_parked(member, shm::begin_restore(member) / 2);
        shm::mark_resident(member);
        static_cast<void>(member.sees_other_namespace());
        member.begin_burst(clock_time, true);
        member.stop_being_lenient();
        shm::leave_line(member);
        member.turn_idle();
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
    const shm::Tuning tuning = member.slot().tuning.load();
    predictor::Situation situation;
    situation.priority = member.status().priority();
    situation.deadline = predictor::deadline_for(workload, tuning.slo());
    member.any_other(clock_time, policy::forgotten_after, [&](const shm::Slot& slot, shm::Status status) {
        if (predictor::preempts(status.priority(), situation.priority, false)) {
            situation.rivals.push_back({status.priority(), scheduling::from_notice(slot.demand.load())});
        }
        return false;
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
    static_cast<void>(shm::TableWatch(machine.table).active_members());
}

void join_and_set(Machine& machine) {
    const shm::Membership newcomer(machine.dir, machine.snapshot.devices[0].uuid, {"newcomer", 60, 0, {}});
    require(newcomer.status().member() && newcomer.status().priority() == 60, "a newcomer gets a clean slot");
    for (const shm::MemberInfo& member : shm::read_members(machine.table)) {
        shm::set_priority(machine.table, member, 40);
        shm::set_tuning(machine.table, member, {});
    }
    newcomer.leave();
    require(newcomer.gate().open(), "whoever leaves has an open gate");
}

void repair(Machine& machine) {
    // A member of its own, since a repair changes the object. It leaves the damaged slots to their owners.
    shm::Membership member(machine.dir, machine.snapshot.devices[0].uuid, {"newcomer", 60, 0, {}});
    for (const shm::Membership& other : machine.members) {
        static_cast<void>(other.condition());
    }
    member.repair({"repaired", 60, 0, {}});
    require(member.condition() == shm::Condition::intact, "a repair succeeds");

    const shm::ReservationId id = machine.claimants[0].id();
    shm::ReservationKeeper keeper(machine.dir, id, *machine.ledger);
    keeper.keep();
    require(!keeper.keep(), "a reservation that was recorded again stays");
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
    const cli::GpusReport report = cli::report_on(machine.snapshot);
    require_safe_lines(cli::gpus_text(report));
    require_safe_lines(cli::gpus_json(report));
}

}  // namespace

void try_input(std::string_view input) {
    static Machine machine = [] {
        ::setenv("SIMCUDA_DEVICES", "2", 1);
        return Machine();
    }();
    static const std::array targets{Target(machine.members[0].table(), sizeof(shm::Slot)),
                                    Target(*machine.ledger, sizeof(shm::LedgerEntry))};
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
