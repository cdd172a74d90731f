#include "policy/placement.hpp"

#include <string>

#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

constexpr std::uint64_t gib = 1024 * mebibyte;
constexpr std::uint64_t here = 7;

struct Machine {
    explicit Machine(std::uint32_t count) : devices(count), members(count) {
        for (std::uint32_t i = 0; i < count; ++i) {
            devices[i].uuid = devices[i].gpu_uuid = std::string("GPU-a").append(std::to_string(i));
            devices[i].gpu_index = devices[i].gpu_ordinal = i;
            use(i, 0, {});
        }
    }

    void use(std::size_t i, std::uint64_t bytes, std::vector<DeviceProcess> listed) {
        devices[i].memory = {10 * gib, 10 * gib - bytes, bytes};
        devices[i].processes = std::move(listed);
    }

    [[nodiscard]] std::vector<Occupancy> counted() const {
        return occupancies(devices, members, holders, here);
    }

    [[nodiscard]] Selection pick(const Need& need, const std::vector<Claim>& ahead = {}) const {
        return choose(devices, counted(), visible_devices(devices, {}), need, ahead);
    }

    std::vector<Device> devices;
    std::vector<std::vector<Member>> members;
    std::vector<Claim> holders;
};

TEST_CASE("of equally loaded devices the less busy wins, and a full one comes last") {
    Machine machine(2);
    machine.use(0, gib, {{1, gib}});
    machine.use(1, gib, {{2, gib}});
    machine.devices[0].utilization = 90;
    CHECK(machine.pick({}) == Selection{1});
    machine.use(0, gib, {{1, gib / 2}, {3, gib / 2}});
    machine.use(1, 10 * gib, {{2, 10 * gib}});
    CHECK(machine.pick({}) == Selection{0});
}

TEST_CASE("all of a device can be requested, though the driver keeps some") {
    Machine machine(1);
    machine.devices[0].memory = {10 * gib, 10 * gib - 300 * mebibyte, 0};
    CHECK(machine.pick({.memory = {.fraction = 1}}) == Selection{0});
    CHECK_FALSE(can_ever_fit(machine.devices, {0}, {.memory = {.bytes = 11 * gib}}));
}

TEST_CASE("shares are of the memory that the driver leaves, so that they add up") {
    Machine machine(1);
    constexpr std::uint64_t left = 10 * gib - 300 * mebibyte;
    machine.devices[0].memory = {10 * gib, left - gib, gib};
    machine.devices[0].processes = {{1, gib}};
    machine.holders = {{.owner = {.pid = 1, .pid_namespace = here},
                        .need = {.memory = {.fraction = 0.5}},
                        .devices = {machine.devices[0].key()}}};
    CHECK(machine.pick({.memory = {.fraction = 0.5}}) == Selection{0});
    CHECK(machine.pick({.memory = {.fraction = 0.501}}).empty());
    CHECK(machine.pick({.memory = {.bytes = 5 * gib}}).empty());
}

TEST_CASE("an integrated GPU has the memory that the host has left") {
    Machine machine(1);
    machine.devices[0].memory.reset();
    machine.devices[0].host_memory = {10 * gib, 6 * gib, std::nullopt};
    CHECK(machine.pick({.memory = {.bytes = 7 * gib}}).empty());
    machine.holders = {{.need = {.memory = {.fraction = 0.5}}, .devices = {machine.devices[0].key()}}};
    CHECK(machine.pick({.memory = {.fraction = 0.5}}) == Selection{0});
    CHECK(machine.pick({.memory = {.bytes = 4 * gib}}).empty());
}

TEST_CASE("a command and its child count once, and so does the memory that the child has taken") {
    Machine machine(1);
    machine.holders = {{.owner = {.pid = 1, .pid_namespace = here, .with_children = true},
                        .need = {.memory = {.bytes = 6 * gib}},
                        .devices = {machine.devices[0].key()}}};
    CHECK(machine.counted()[0].promised == 6 * gib);
    machine.members[0] = {{2, here, 50}};
    machine.use(0, 5 * gib, {{2, 4 * gib}, {3, gib}});
    CHECK(machine.counted()[0].promised == 2 * gib);
    CHECK(machine.counted()[0].load() == 2);
}

TEST_CASE("compute instances share the memory of their GPU instance") {
    Machine machine(2);
    for (std::uint32_t i = 0; i < 2; ++i) {
        machine.devices[i].gpu_uuid = "GPU-parent";
        machine.devices[i].mig = {i, 3, i};
    }
    CHECK(machine.pick({.count = 2}).empty());
    machine.holders = {{.owner = {.pid = 1, .pid_namespace = here},
                        .need = {.memory = {.bytes = 8 * gib}},
                        .devices = {machine.devices[0].key()}}};
    machine.use(0, gib, {{1, gib}});
    machine.use(1, gib, {});
    CHECK(machine.pick({.memory = {.bytes = 3 * gib}}).empty());
    CHECK(machine.pick({.exclusive = true}) == Selection{1});
}

TEST_CASE("a waiter for two devices keeps the first that comes free, unless it is stopped or cannot use it") {
    Machine machine(2);
    machine.use(0, gib, {{1, gib}});
    Claim waiter{.need = {.count = 2, .exclusive = true},
                 .devices = {machine.devices[0].key(), machine.devices[1].key()}};
    CHECK(machine.pick({.exclusive = true}, {waiter}).empty());
    waiter.stopped = true;
    CHECK(machine.pick({.exclusive = true}, {waiter}) == Selection{1});
    waiter = {.need = {.count = UINT32_MAX}, .devices = {machine.devices[0].key(), 12345}};
    CHECK(machine.pick({}, {waiter}) == Selection{1});
}

TEST_CASE("a visible list is read as CUDA reads it") {
    const Machine machine(3);
    const auto visible = [&](const char* list) { return visible_devices(machine.devices, {list}); };
    CHECK(visible("2,0") == Selection{2, 0});
    CHECK(visible("1gpu2,2ampere") == Selection{1, 2});
    CHECK(visible("gpu-A1,,2") == Selection{1});
    CHECK(visible("0,") == Selection{0});
    for (const char* nothing : {"", ",", "3", "99999999999999999999", "GPU-a", "MIG-a1", "0,GPU-a0", "all"}) {
        CHECK(visible(nothing).empty());
    }
}

TEST_CASE("a choice is written as indices only where CUDA and NVML agree on them") {
    Machine machine(3);
    CHECK(plainest_list(machine.devices, {0, 2}) == "0,2");
    machine.devices[2].gpu_index = 3;
    CHECK(plainest_list(machine.devices, {0, 2}) == "GPU-a0,GPU-a2");
}

}  // namespace
}  // namespace deft::policy
