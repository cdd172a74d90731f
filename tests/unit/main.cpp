#define CATCH_CONFIG_RUNNER
#include "tests/unit/catch.hpp"

int main(int argc, char** argv) {
    return Catch::Session().run(argc, argv);
}
