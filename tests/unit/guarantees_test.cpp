#include "policy/guarantees.hpp"

#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

struct Reserved {
    static constexpr std::uint64_t gibibyte = 1024 * mebibyte;
    static constexpr DeviceKey key = 5;

    [[nodiscard]] Promises seen_by(std::uint32_t own) const {
        return promises_on(key, 10 * gibibyte, own, holders, uses);
    }

    std::vector<Claim> holders{{.need = {.priority = 50, .memory = {.fraction = 0.4}},
                                .devices = {key},
                                .serial = 1,
                                .counts_memory = true}};
    std::vector<MemoryUse> uses{
        {.device = key, .pid = 10, .reservation = 1, .charged = gibibyte, .resident = gibibyte},
        {.device = key, .pid = 11, .reservation = 1, .charged = gibibyte, .resident = gibibyte}};
};

TEST_CASE_METHOD(Reserved, "What is kept is the request, less what its processes have on the device") {
    CHECK(seen_by(0).kept == 2 * gibibyte);
    CHECK(seen_by(0).room_in(3 * gibibyte) == gibibyte);
    CHECK(seen_by(1).kept == 0);
    uses[0].device = key + 1;
    CHECK(seen_by(0).kept == 3 * gibibyte);
    uses[1].resident = 5 * gibibyte;
    CHECK(seen_by(0).kept == 0);
}

TEST_CASE_METHOD(Reserved, "Nothing is kept for a holder that does not tell its use") {
    holders[0].counts_memory = false;
    CHECK(seen_by(0).kept == 0);
}

TEST_CASE_METHOD(Reserved, "A holder leaves room to others only beyond its own request") {
    holders.push_back(
        {.need = {.memory = {.fraction = 0.6}}, .devices = {key}, .serial = 2, .counts_memory = true});
    const std::uint64_t left = 2 * gibibyte - 2 * room_for_a_context;
    CHECK_FALSE(seen_by(1).bear_on(left));
    CHECK(seen_by(1).bear_on(left + 1));
    CHECK(seen_by(1).kept == 6 * gibibyte);
    CHECK(seen_by(1).room_in(6 * gibibyte) == left);
}

TEST_CASE("An allocation is unsure to fit while that depends on memory that is moving") {
    CHECK(fit_of(30, 100, 60, 10) == Fit::yes);
    CHECK(fit_of(31, 100, 60, 10) == Fit::unsure);
    CHECK(fit_of(50, 100, 60, 10) == Fit::unsure);
    CHECK(fit_of(51, 100, 60, 10) == Fit::no);
    CHECK(fit_of(UINT64_MAX, 100, 60, 10) == Fit::no);
    CHECK(fit_of(1, 100, 0, 100) == Fit::unsure);  // A holder may be taking all of its request just now.
    CHECK(fit_of(1, 10, 60, 0) == Fit::no);
}

TEST_CASE_METHOD(Reserved, "An exclusive holder lends once all its processes are parked") {
    holders[0].need.exclusive = true;
    CHECK_FALSE(lends_above(holders[0], {}, {}));
    uses[0].presence = Presence::parked;
    CHECK_FALSE(lends_above(holders[0], uses, {}));
    uses[1].presence = Presence::parked;
    CHECK(lends_above(holders[0], uses, {}) == 50);
    CHECK(lends_above(holders[0], uses, std::vector<Member>{{.pid = 11, .priority = 70}}) == 70);
}

TEST_CASE_METHOD(Reserved, "A lender waits for its borrowers, and they do not wait for it") {
    holders.push_back({.owner = {.pid = 20}, .need = {.borrowing_depth = 1}, .devices = {key}, .serial = 2});
    CHECK(borrower_from(holders[0], holders, uses) == 20U);
    CHECK_FALSE(borrower_from(holders[1], holders, uses));
}

}  // namespace
}  // namespace deft::policy
