#include "support/file.hpp"

#include <sys/resource.h>

#include <csignal>
#include <filesystem>

#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft {
namespace {

TEST_CASE("A file of the kernel's is read to its end, though it claims to be empty") {
    const std::string text = read_file_or_empty("/proc/self/smaps");
    CHECK(text.size() > 8192);
    CHECK(text.find("[stack]") != std::string::npos);
    CHECK(text.ends_with('\n'));
    CHECK_THROWS(read_file("/proc/self/smaps", 4096));
    CHECK(read_file_or_empty("/proc/self/no such file").empty());
    CHECK(read_file_or_empty("/proc/self").empty());
}

TEST_CASE_METHOD(shm::PrivateTable, "A write past ulimit -f fails without a signal, and leaves whole lines") {
    const std::string path = dir() + "/log";
    replace_file(path, "header\n", 1U << 20U);
    SharedLog log(path, "header\n", 1U << 20U);
    const std::string long_line = std::string(200, 'x') + '\n';

    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    const rlimit low{.rlim_cur = 100, .rlim_max = usual.rlim_max};
    const auto failure_of = [&](auto write) {
        const auto old_handler = std::signal(SIGXFSZ, SIG_DFL);  // A stray SIGXFSZ now ends the test run.
        setrlimit(RLIMIT_FSIZE, &low);
        std::string failure;
        try {
            write();
        } catch (const SystemFault& fault) {
            failure = fault.what();
        }
        setrlimit(RLIMIT_FSIZE, &usual);
        std::signal(SIGXFSZ, old_handler);
        return failure;
    };
    CHECK(failure_of([&] { log.try_append("", long_line); }) == "File too large");
    CHECK(failure_of([&] { replace_file(path, long_line, 1U << 20U); }) == "File too large");
    CHECK(failure_of([&] { log.try_append("", "short\n"); }).empty());
    CHECK(read_file_or_empty(path) == "header\nshort\n");
    CHECK(std::distance(std::filesystem::directory_iterator(dir()), {}) == 1);
}

}  // namespace
}  // namespace deft
