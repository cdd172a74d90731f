#include <filesystem>
#include <fstream>

#include "cli/common/monitor/accounts.hpp"
#include "cli/metrics/pod.hpp"
#include "cli/top/line.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;

DeviceUse device_with(std::initializer_list<const char*> users, std::uint32_t generation = 0) {
    DeviceUse use;
    for (const char* user : users) {
        ProcessUse& process = use.processes.emplace_back();
        process.user = user;
        shm::MemberInfo& member = process.under_deft.emplace().member;
        member.slot = static_cast<std::uint32_t>(use.processes.size() - 1);
        member.generation = generation;
    }
    return use;
}

void sample(Accounts& accounts, std::chrono::nanoseconds elapsed, const std::vector<shm::SlotSample>& slots) {
    accounts.add_sample(slots, elapsed,
                        [](const shm::SlotSample& slot) { return slot.uid == 0 ? "first" : "second"; });
}

TEST_CASE("Members share each moment, and one that is held is neither busy nor idle") {
    Accounts accounts;
    accounts.set_holders({"absent", "second"});
    sample(accounts, 2s, {{0, 0, true, true, 1s}, {1, 0, true, true, 1s, 0, 0, 1}});
    sample(accounts, 2s, {{0, 0, true, true, 3s}, {1, 0, true, false, 1s, 0, 0, 1}});
    sample(accounts, 2s, {});
    sample(accounts, 2s, {});
    DeviceUse use = device_with({"first", "second"});
    accounts.settle(use, 8);
    CHECK(use.processes[0].share == 0.375);
    CHECK(use.processes[0].busy_seconds == 3);
    CHECK(use.compute == 0.5);
    CHECK(use.users["second"].busy_seconds == 1);
    CHECK(use.users["second"].reserved_idle_seconds == 4);
    CHECK(use.users["absent"].reserved_idle_seconds == 8);
}

TEST_CASE("A process that no reading has seen is booked to its user, and not to the next owner of its slot") {
    Accounts accounts;
    sample(accounts, 1s, {{0, 1, true, true}});
    sample(accounts, 1s, {{0, 1, false, false, 2s}});
    sample(accounts, 1s, {{0, 2, false, false, 0s, 0, 0, 1}});
    DeviceUse use = device_with({"second"}, 2);
    accounts.settle(use, 3);
    CHECK(use.users["first"].busy_seconds == 2);
    CHECK(use.users["second"].busy_seconds == 0);
    CHECK_FALSE(use.processes[0].bursts_per_second);
}

TEST_CASE("A process whose slot is taken before the next sample is booked to its end") {
    Accounts accounts;
    sample(accounts, 1s, {{0, 1, true, true, 1s}});
    shm::SlotSample next{.generation = 2, .gpu_time = 250ms, .uid = 1, .predecessor_gpu_time = 1500ms};
    double booked = 1.5;
    SECTION("By its successor") {}
    SECTION("The time of a process in between is not its own") {
        next.generation = 3;
        booked = 1;
    }
    sample(accounts, 1s, {next});
    sample(accounts, 1s, {next});
    DeviceUse use = device_with({});
    accounts.settle(use, 3);
    CHECK(use.users["first"].busy_seconds == booked);
    CHECK(use.users["second"].busy_seconds == 0.25);
}

TEST_CASE("Earlier GPU time, and a damaged figure, are not booked") {
    Accounts accounts;
    sample(accounts, 0s, {{0, 0, true, true, 1h}});
    sample(accounts, 1s, {{0, 0, true, true, 1000h}});
    sample(accounts, 1s, {{0, 0, true, true, 1h + 2s}});
    sample(accounts, 1s, {{0, 0, true, true, 1h + 3s}});
    DeviceUse use = device_with({"first"});
    accounts.settle(use, 3);
    CHECK(use.users["first"].busy_seconds == 2);
}

TEST_CASE("In a new table, a process does not inherit the totals of the one that had its place") {
    Accounts accounts;
    DeviceUse use = device_with({"first"});
    use.processes[0].under_deft.emplace().member.held = 5s;
    sample(accounts, 2s, {{0, 0, true, true, 2s}});
    accounts.settle(use, 2);
    use = device_with({"second"});
    use.processes[0].under_deft.emplace().member.pid = 7;
    sample(accounts, 2s, {});
    accounts.settle(use, 2);
    CHECK(use.processes[0].member()->held.count() == 0);
    CHECK(use.processes[0].busy_seconds == 0);
}

TEST_CASE("Text is cut between characters, by their width") {
    const top::Canvas canvas{80, true};
    CHECK(canvas.cut("日本語", 6) == "日本語");
    CHECK(canvas.cut("日本語", 5) == "日本…");
    CHECK(canvas.cut("日本語", 4) == "日…");
    CHECK(canvas.cut("日本語", 0).empty());
}

TEST_CASE("A pod's namespace is read within its own root") {
    const shm::PrivateTable scratch;
    const fs::path process = scratch.dir();
    const fs::path account = process / "root/run/secrets/kubernetes.io/serviceaccount";
    fs::create_directories(account);
    fs::create_directory(process / "root/var");
    fs::create_symlink("/run", process / "root/var/run");
    std::ofstream(process / "environ") << "MY_HOSTNAME=no\0HOSTNAME=web-1\0KUBERNETES_SERVICE_HOST=x\0"s;
    std::ofstream(process / "outside") << "secret";
    fs::create_symlink(process / "outside", account / "namespace");
    CHECK(metrics::pod_of(process).name == "web-1");
    CHECK(metrics::pod_of(process).name_space.empty());

    fs::remove(account / "namespace");
    std::ofstream(account / "namespace") << "prod\n";
    CHECK(metrics::pod_of(process).name_space == "prod");

    std::ofstream(process / "environ") << "POD_NAMESPACE=other\0"s;
    CHECK(metrics::pod_of(process).name_space == "prod");

    std::ofstream(process / "environ") << "a title";
    fs::create_directory(process / "root/etc");
    std::ofstream(process / "root/etc/hostname") << "web-2\n";
    CHECK(metrics::pod_of(process).name == "web-2");
    CHECK(metrics::pod_of(process).name_space == "prod");
}

}  // namespace
}  // namespace deft::cli
