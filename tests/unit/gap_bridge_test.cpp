#include "policy/gap_bridge.hpp"

#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

nanoseconds learn(GapBridge& bridge, std::initializer_list<nanoseconds> pattern, nanoseconds penalty = 3ms) {
    for (int round = 0; round < 200; ++round) {
        for (const nanoseconds gap : pattern) {
            bridge.observe(gap, penalty);
        }
    }
    return bridge.length();
}

TEST_CASE("Short gaps are bridged, by not much more than their length") {
    const nanoseconds gap = GENERATE(as<nanoseconds>{}, 30us, 100us, 400us, 900us);
    GapBridge bridge;
    CHECK(bridge.length() == 0ns);
    CHECK(learn(bridge, {gap, gap, gap, 30ms}) > gap);
    CHECK(bridge.length() <= 2 * gap);
}

TEST_CASE("Gaps over a millisecond are never bridged") {
    GapBridge bridge;
    CHECK(learn(bridge, {1100us}) == 0ns);
}

TEST_CASE("A rare short gap is not worth a long bridge after every request") {
    GapBridge bridge;
    CHECK(learn(bridge, {900us, 30ms, 30ms, 30ms, 30ms, 30ms}) == 0ns);
}

TEST_CASE("A gap is bridged only if it is shorter than the penalty") {
    GapBridge bridge;
    CHECK(learn(bridge, {100us}, 300us) > 100us);
    CHECK(learn(bridge, {400us}, 300us) == 0ns);
    CHECK(learn(bridge, {400us}, 900us) > 400us);
}

TEST_CASE("The bridge follows a change of habit") {
    GapBridge bridge;
    CHECK(learn(bridge, {500us}) > 500us);
    CHECK(learn(bridge, {30ms}) == 0ns);
}

}  // namespace
}  // namespace deft::policy
