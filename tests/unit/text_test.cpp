#include "support/text.hpp"

#include <array>

#include "tests/unit/catch.hpp"

namespace deft {
namespace {

TEST_CASE("Ordinary text in any script is shown as it is") {
    for (const std::string text : {"", "serve.py", R"(a\b "c" {} %s)", "café", "推理", "🚀"}) {
        CHECK(printable(text) == text);
    }
}

TEST_CASE("What could steer a terminal is made visible") {
    CHECK(printable("a\nb\r\x1b[2J\x7f") == R"(a\x0ab\x0d\x1b[2J\x7f)");
    CHECK(printable(std::string(1, '\0')) == R"(\x00)");
    CHECK(printable("\u009b") == R"(\xc2\x9b)");
    CHECK(printable(std::string{'\xe2', '\x80', '\xae'}) == R"(\xe2\x80\xae)");  // Right-to-left override.
}

TEST_CASE("Bytes that are not UTF-8 are escaped") {
    const auto escape = GENERATE(printable, valid_utf8);
    CHECK(escape("\xff!") == R"(\xff!)");
    CHECK(escape("\xe6\x8e") == R"(\xe6\x8e)");                  // Cut short.
    CHECK(escape("\xc3(") == R"(\xc3()");                        // No continuation byte.
    CHECK(escape("\xc0\xaf") == R"(\xc0\xaf)");                  // Overlong.
    CHECK(escape("\xed\xa0\x80") == R"(\xed\xa0\x80)");          // A surrogate.
    CHECK(escape("\xf4\x90\x80\x80") == R"(\xf4\x90\x80\x80)");  // Past U+10FFFF.
}

TEST_CASE("valid_utf8 leaves control characters to the format's own escaping") {
    CHECK(valid_utf8("a\n\x1b") == "a\n\x1b");
}

TEST_CASE("A full buffer never splits a character or an escape") {
    std::array<char, 4> buffer{};
    CHECK(write_printable(buffer, "ab推") == 2);
    CHECK(write_printable(buffer, "a推b") == 4);
    CHECK(write_printable(buffer, "a\n") == 1);
}

}  // namespace
}  // namespace deft
