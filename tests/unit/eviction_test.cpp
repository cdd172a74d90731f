#include "policy/eviction.hpp"

#include <vector>

#include "support/device.hpp"
#include "tests/unit/catch.hpp"

namespace deft::policy::eviction_test {

using namespace std::chrono_literals;
using When = Eviction::When;

constexpr std::uint64_t gib = 1024 * mebibyte;
constexpr std::chrono::nanoseconds present = 1000s;
constexpr Tenant urgent{.id = 0, .priority = 80};

constexpr Tenant busy(std::uint32_t id, int priority, std::uint64_t offer = 8 * gib) {
    return {.id = id, .priority = priority, .swaps = true, .offer = offer, .worked_at = present};
}

constexpr Tenant idle(std::uint32_t id, int priority) {
    Tenant tenant = busy(id, priority);
    tenant.worked_at = present - 1s;
    return tenant;
}

constexpr Tenant waiting(std::uint32_t id, std::chrono::nanoseconds waited) {
    Tenant tenant = busy(id, 50);
    tenant.swapped = true;
    tenant.since = present - waited;
    tenant.wanted = gib;
    return tenant;
}

Eviction choose(const Tenant& asker, const std::vector<Tenant>& others, std::uint64_t shortfall = gib) {
    return choose_victim(asker, others, shortfall, present);
}

TEST_CASE("The stopped are evicted first, then the idle, and of each the lowest priority") {
    CHECK(choose(urgent, {busy(1, 10), idle(2, 50), waiting(3, 1s)}).victim == 3);
    CHECK(choose(urgent, {busy(1, 10), idle(2, 50), idle(3, 20)}).victim == 3);
    CHECK(choose(urgent, {busy(1, 20), busy(2, 10), busy(3, 50)}).victim == 2);
    CHECK(choose(urgent, {busy(1, 10, gib), busy(2, 10, 2 * gib)}).victim == 2);
}

TEST_CASE("Only those who allow it give way, and never to the less urgent") {
    Tenant unwilling = idle(1, 10);
    unwilling.swaps = false;
    CHECK(choose(urgent, {unwilling}).when == When::impossible);
    CHECK(choose(busy(0, 50), {idle(1, 51)}).when == When::impossible);
    CHECK(choose(urgent, {idle(1, 80)}).when == When::impossible);
    CHECK(choose(busy(0, 80), {idle(1, 80)}).when == When::now);
}

TEST_CASE("Nobody is evicted for a request that cannot be met") {
    const std::vector others{idle(1, 10), idle(2, 10), idle(3, 90)};
    CHECK(freeable_for(urgent, others) == 16 * gib);
    CHECK(choose(urgent, others, 16 * gib).when == When::now);
    CHECK(choose(urgent, others, 16 * gib + 1).when == When::impossible);
    CHECK(choose(urgent, {busy(1, 10, 0)}, 0).when == When::impossible);
}

TEST_CASE("A busy equal stays for long enough to pay for its move") {
    Tenant resident = busy(1, 50);
    resident.since = present - 3s;
    CHECK(choose(waiting(0, 1s), {resident}, 4 * gib).when == When::now);
    CHECK(choose(waiting(0, 1s), {resident}, 8 * gib).when == When::later);

    // It has just come back, and has not yet made the call that it came back for.
    resident = idle(1, 50);
    resident.since = present - 1ms;
    CHECK(choose(waiting(0, 1s), {resident}).when == When::later);
}

TEST_CASE("Of two swapped equals exactly one goes first") {
    for (const auto waited : {1s, 2s}) {
        const Tenant first = waiting(1, waited);
        const Tenant second = waiting(2, 1s);
        CHECK(choose(first, {second}).when == When::now);
        CHECK(choose(second, {first}).when == When::later);
        CHECK(wanted_before(first, std::vector{second}) == 0);
        CHECK(wanted_before(second, std::vector{first}) == gib);
    }
}

TEST_CASE("Room that was made for a member is kept from the less urgent") {
    Tenant asker = urgent;
    asker.wanted = 3 * gib;
    CHECK(wanted_before(busy(1, 10), std::vector{asker, waiting(2, 1s)}) == 4 * gib);
    CHECK(wanted_before(busy(1, 90), std::vector{asker, waiting(2, 1s)}) == 0);
}

TEST_CASE("A victim that is evicted again at once stays away for longer, up to a limit") {
    std::chrono::nanoseconds absence = shortest_absence;
    CHECK(next_absence(absence, 100ms, 1s) == 2 * shortest_absence);
    for (int round = 0; round < 100; ++round) {
        absence = next_absence(absence, 100ms, 1s);
    }
    CHECK(absence == 4s);
    CHECK(next_absence(absence, 3s, 1s) == shortest_absence);
}

}  // namespace deft::policy::eviction_test
