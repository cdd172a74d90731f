#include "policy/ranking.hpp"

#include "tests/unit/catch.hpp"

namespace deft::policy {
namespace {

using namespace std::chrono_literals;

constexpr Contender idle(int priority) {
    return {.priority = priority};
}

constexpr Contender active(int priority) {
    return {.priority = priority, .active = true};
}

constexpr Contender due(int priority, std::uint64_t due_at) {
    return {.priority = priority, .active = true, .has_deadline = true, .due_at = due_at};
}

/// How `process` stands beside one other, which was last heard `silence` ago.
std::string standing(const Contender& process, const Contender& other,
                     std::chrono::nanoseconds silence = 0ns) {
    Ranking ranking;
    ranking.add(other, silence);
    ranking.add(process, 0ns);
    if (ranking.holds(process)) {
        return "held";
    }
    if (ranking.has_above(process)) {
        return ranking.has_below(process) ? "racing" : "below";
    }
    return ranking.has_below(process) ? "above" : "free";
}

TEST_CASE("Only an active process of higher priority holds another") {
    CHECK(standing(active(50), active(51)) == "held");
    CHECK(standing(idle(0), active(100)) == "held");
    CHECK(standing(active(50), idle(51)) == "below");
    CHECK(standing(active(50), active(50)) == "free");
    CHECK(standing(active(50), active(49)) == "above");
}

TEST_CASE("A silent process first stops holding, and is then forgotten") {
    CHECK(standing(active(25), active(75), stopped_after - 1ns) == "held");
    CHECK(standing(active(25), active(75), stopped_after) == "below");
    CHECK(standing(active(25), active(75), forgotten_after) == "free");
    CHECK(standing(due(50, 2), due(50, 1), stopped_after) == "racing");
}

TEST_CASE("A heartbeat just ahead of the clock is life, and one far ahead is damage") {
    CHECK(standing(active(25), active(75), -1ms) == "held");
    CHECK(standing(active(25), active(75), -1h) == "free");
}

TEST_CASE("Of equals with deadlines, the one due first goes first") {
    CHECK(standing(due(50, 2), due(50, 1)) == "held");
    CHECK(standing(due(50, 1), due(50, 2)) == "racing");
    CHECK(standing(due(50, 1), due(50, 1)) == "racing");
    CHECK(standing(due(50, 2), {.priority = 50, .has_deadline = true, .due_at = 1}) == "racing");
}

TEST_CASE("A deadline neither outranks a priority nor holds an equal that has none") {
    CHECK(standing(due(51, 2), due(50, 1)) == "above");
    CHECK(standing(due(50, 1), due(51, 2)) == "held");
    CHECK(standing(active(50), due(50, 1)) == "free");
    CHECK(standing(due(50, 1), active(50)) == "free");
}

TEST_CASE("A lenient process holds no lower priority") {
    CHECK(standing(active(25), {.priority = 75, .active = true, .lenient = true}) == "below");
}

TEST_CASE("A damaged priority is still ranked") {
    CHECK(standing(due(100, 1), due(255, 1)) == "held");
}

}  // namespace
}  // namespace deft::policy
