#include "scheduler/planning/launch_log.hpp"
#include "tests/unit/catch.hpp"

namespace deft::scheduler {
namespace {

TEST_CASE("A wait of unknown outcome counts if the next launch finds its stream drained") {
    const auto [drained, stream_was_drained, marked] =
        GENERATE(table<std::optional<bool>, bool, bool>({{true, false, true},
                                                         {false, true, false},
                                                         {std::nullopt, true, true},
                                                         {std::nullopt, false, false}}));
    LaunchLog recorder;
    recorder.start();
    recorder.waited(drained);
    recorder.launched({}, {}, stream_was_drained);
    recorder.launched({}, {}, true);
    CHECK(recorder.entries().at(0).after_wait == marked);
    CHECK_FALSE(recorder.entries().at(1).after_wait);
}

}  // namespace
}  // namespace deft::scheduler
