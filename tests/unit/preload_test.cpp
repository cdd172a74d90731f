#include "cli/common/preload.hpp"

#include "cli/common/failure.hpp"
#include "tests/unit/catch.hpp"

namespace deft::cli {
namespace {

constexpr const char* library = "/opt/libdeft.so";

TEST_CASE("Other preloads are kept, in their order, after Deft") {
    CHECK(with_preload("", library) == library);
    CHECK(with_preload(" a.so  /b.so:c.so:", library) == "/opt/libdeft.so:a.so:/b.so:c.so");
}

TEST_CASE("AddressSanitizer stays first, as it demands") {
    CHECK(with_preload("/lib/libasan.so.8 a.so", library) == "/lib/libasan.so.8:/opt/libdeft.so:a.so");
}

TEST_CASE("Deft is never preloaded twice, and keeps the place it had") {
    CHECK(with_preload(library, library) == library);
    CHECK(with_preload("a.so:/old/libdeft.so:b.so:libdeft.so", library) == "a.so:/opt/libdeft.so:b.so");
}

TEST_CASE("A path that the loader would split or expand is refused") {
    for (const char* path : {"/my files/libdeft.so", "/a:b/libdeft.so", "/$LIB/libdeft.so"}) {
        CHECK_THROWS_AS(with_preload("", path), Failure);
    }
}

TEST_CASE("the recording library replaces the plain one, and stays under a nested deft run") {
    CHECK(with_preload("/a/libdeft.so:/x.so", "/b/libdeft-report.so") == "/b/libdeft-report.so:/x.so");
    CHECK(with_preload("/b/libdeft-report.so:/x.so", "/a/libdeft.so") == "/b/libdeft-report.so:/x.so");
}

}  // namespace
}  // namespace deft::cli
