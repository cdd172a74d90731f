#include "predictor/point_spacer.hpp"

#include "tests/unit/catch.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;

/// Draws the points into a stream of work: `.` takes 40 us, `L` 1 ms and `,` 1 us; `?` is of unknown
/// duration, `G` stands alone and a space restarts.
std::string with_points(const Spacing& spacing, std::string_view work) {
    PointSpacer spacer;
    std::string drawn;
    for (const char piece : work) {
        const std::chrono::nanoseconds duration = piece == 'L' ? 1ms : (piece == ',' ? 1us : 40us);
        if (piece == ' ') {
            spacer.restart();
        } else if (spacer.point_before(spacing, piece == '?' ? std::nullopt : std::optional(duration),
                                       piece == 'G')) {
            drawn += '|';
        }
        drawn += piece;
    }
    return drawn;
}

TEST_CASE("A spacing by count ignores durations") {
    CHECK(with_points({1, 0ns}, "..L") == "|.|.|L");
    CHECK(with_points({3, 0ns}, ".L?..L.") == "|.L?|..L|.");
}

TEST_CASE("A spacing by time groups short kernels, and a long one has a point on both sides") {
    CHECK(with_points({0, 120us}, ".......") == "|...|...|.");
    CHECK(with_points({0, 120us}, ".L..") == "|.|L|..");
    CHECK(with_points({0, 120us}, ",L.") == "|,L|.");
}

TEST_CASE("An unknown kernel counts as long") {
    CHECK(with_points({0, 10ms}, "..??..") == "|..|?|?|..");
}

TEST_CASE("Work that stands alone, and a restart, get points under any spacing") {
    const Spacing spacing = GENERATE(Spacing{100, 0ns}, Spacing{0, 10ms});
    CHECK(with_points(spacing, "..G.. ..") == "|..|G|.. |..");
}

TEST_CASE("Until there is a plan, the spacing is the default one") {
    CHECK(with_points({}, "...........") == "|.....|.....|.");
}

}  // namespace
}  // namespace deft::predictor
