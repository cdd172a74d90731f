#include <filesystem>
#include <fstream>

#include "interpose/parking/footprint.hpp"
#include "interpose/parking/host_memory.hpp"
#include "interpose/parking/obstacles.hpp"
#include "shm/table/parked.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::parking {
namespace {

constexpr std::uint64_t total = 10'000 * mebibyte;

Device device_with(std::uint64_t used_mib, std::vector<DeviceProcess> processes = {}) {
    Device device;
    device.memory = {total, total - used_mib * mebibyte, used_mib * mebibyte};
    device.processes = std::move(processes);
    return device;
}

TEST_CASE("The room for a restore is the process's own figure where NVML gives one") {
    const Device before = device_with(3000, {{7, 1000 * mebibyte}, {8, 2000 * mebibyte}});
    CHECK(most_held(before, 7) == 1000 * mebibyte);
    CHECK(room_to_restore(before, device_with(0), 7, 0) == 1084 * mebibyte);
}

TEST_CASE("Without its own figure, it is the larger of what was freed and what was saved") {
    const Device before = device_with(3000);
    CHECK(most_held(before, 7) == 3000 * mebibyte);
    CHECK(room_to_restore(before, device_with(2000), 7, 900 * mebibyte) == 1084 * mebibyte);
    CHECK(room_to_restore(before, device_with(5000), 7, 1000 * mebibyte) == 1084 * mebibyte);
    CHECK(room_to_restore(before, device_with(0), 7, 800 * mebibyte) == with_margin(1156 * mebibyte));
    const std::vector<DeviceProcess> namesake{{7, 100 * mebibyte}};
    CHECK(room_to_restore(device_with(3000, namesake), device_with(2000, namesake), 7, 0) == 1084 * mebibyte);
}

TEST_CASE("What was saved from one device is not asked of another") {
    const std::uint64_t saved = 7000 * mebibyte;
    const Device neighbour = device_with(6000);
    for (const Device& used : {device_with(7400, {{7, 7400 * mebibyte}}), device_with(7400)}) {
        const std::uint64_t elsewhere = given_up(used, device_with(0), 7);
        CHECK(room_to_restore(neighbour, neighbour, 7, saved, elsewhere) == with_margin(0));
        CHECK(room_to_restore(device_with(6500), neighbour, 7, saved, elsewhere) ==
              with_margin(500 * mebibyte));
    }
    CHECK(room_to_restore(neighbour, neighbour, 7, saved, 4000 * mebibyte) == with_margin(3000 * mebibyte));
}

TEST_CASE("A process that filled the GPU fits into what it left") {
    CHECK(room_to_restore(device_with(9990), device_with(0), 7, 0) == total);
}

TEST_CASE("Free host memory is the least that the machine and the cgroups allow") {
    const shm::PrivateTable folder;
    const std::string root = folder.dir();
    const auto write = [&root](const std::string& path, const char* text) {
        std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
        std::ofstream(root + path) << text;
    };
    CHECK(free_host_memory(root) == 0);
    write("/proc/meminfo", "MemTotal: 99 kB\nMemAvailable:      50 kB\n");
    write("/proc/self/cgroup", "4:memory:/old\n0::/job/step\n");
    write("/sys/fs/cgroup/job/step/memory.max", "max\n");
    CHECK(free_host_memory(root) == 50 * 1024);
    write("/sys/fs/cgroup/job/memory.max", "9000\n");
    write("/sys/fs/cgroup/job/memory.current", "7000\n");
    write("/sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 500\n");
    CHECK(free_host_memory(root) == 2500);
    write("/sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
    write("/sys/fs/cgroup/memory/memory.usage_in_bytes", "1200\n");
    CHECK(free_host_memory(root) == 0);
}

TEST_CASE("A restore counts the room of other restores, and a slot's next owner is not parked") {
    shm::PrivateTable table;
    const shm::Membership& second = table.join(50);
    {
        const auto owner = table.join_briefly(50);
        const shm::Membership& first = *owner;
        shm::mark_parked(first, 700 * mebibyte);
        shm::mark_parked(second, 300 * mebibyte);
        CHECK(table.members().at(first.index()).state == shm::MemberState::parked);
        CHECK(shm::begin_restore(first) == 0);
        CHECK(shm::begin_restore(second) == 700 * mebibyte);
        shm::mark_parked(second, 300 * mebibyte);
        CHECK(shm::begin_restore(first) == 0);
    }
    const shm::Membership& next = table.join(50);
    CHECK(table.members().at(next.index()).state == shm::MemberState::idle);
    CHECK(shm::begin_restore(second) == 0);
}

TEST_CASE("Shared and managed memory are obstacles, and ordinary calls are not") {
    for (const char* name : {"cuIpcOpenMemHandle_v2", "cuMemAllocManaged", "cuMemExportToShareableHandle",
                             "cuGraphicsMapResources"}) {
        CHECK(obstacle_in(name) != nullptr);
    }
    for (const char* name : {"cuMemAlloc_v2", "cuGraphLaunch", "cuMemCreate", "cuGetErrorName"}) {
        CHECK(obstacle_in(name) == nullptr);
    }
}

}  // namespace
}  // namespace deft::parking
