#include <fstream>

#include "config/option_table.hpp"
#include "tests/unit/catch.hpp"

namespace deft {
namespace {

TEST_CASE("The table in docs/configuration.md is the option table") {
    std::string expected;
    for (const OptionSpec& option : option_table()) {
        expected += reference_row(option) + '\n';
    }
    std::string documented;
    std::ifstream page(DEFT_SOURCE_DIR "/docs/configuration.md");
    REQUIRE(page.is_open());
    for (std::string line; std::getline(page, line);) {
        if (line.starts_with("| `DEFT_") && !line.starts_with("| `DEFT_MAX_")) {
            documented += line + '\n';
        }
    }
    CHECK(documented == expected);
}

}  // namespace
}  // namespace deft
