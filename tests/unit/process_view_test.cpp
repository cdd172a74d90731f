#include "cli/common/process_view.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include "tests/unit/catch.hpp"

namespace deft::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::uint32_t claimed_uid = 4242;

/// A folder laid out like /proc, where a namespace is a file and its inode is the namespace's identity.
class FakeProc {
public:
    FakeProc() { fs::create_directories(root_); }

    ~FakeProc() {
        std::error_code ignored;
        fs::remove_all(root_, ignored);
    }

    /// An empty `pid_namespace` stands for a link that the caller may not read.
    void add(const std::string& folder, const std::string& pid_namespace, std::string_view pids, int uid) {
        fs::create_directories(root_ / folder / "ns");
        std::ofstream(root_ / folder / "status") << fmt::format("Uid:\t{0}\t{0}\nNSpid:\t{1}\n", uid, pids);
        if (!pid_namespace.empty()) {
            std::ofstream(root_ / pid_namespace).put('\n');
            fs::create_symlink(root_ / pid_namespace, root_ / folder / "ns/pid");
        }
    }

    /// "PID uid", or "hidden uid".
    std::string identify(const std::string& pid_namespace, std::uint32_t pid) const {
        struct stat file {};
        shm::MemberInfo member;
        member.pid_namespace = stat((root_ / pid_namespace).c_str(), &file) == 0 ? file.st_ino : 0;
        member.pid = pid;
        member.uid = claimed_uid;
        const Identity identity = ProcessView(root_).identify(member);
        return fmt::format("{} {}", identity.pid ? std::to_string(*identity.pid) : "hidden", identity.uid);
    }

private:
    fs::path root_ = fs::temp_directory_path() / fmt::format("deft-fake-proc-{}", getpid());
};

TEST_CASE("From the host, equal PIDs in two containers are told apart") {
    FakeProc proc;
    proc.add("self", "host", "900", 0);
    proc.add("7", "host", "7", 10);
    proc.add("501", "first", "501\t7", 11);
    proc.add("502", "second", "502\t60\t7", 12);
    CHECK(proc.identify("host", 7) == "7 10");
    CHECK(proc.identify("first", 7) == "501 11");
    CHECK(proc.identify("second", 7) == "502 12");
    CHECK(proc.identify("first", 8) == "hidden 4242");
}

TEST_CASE("Another user's process is found in the caller's namespace, but not guessed at in another") {
    FakeProc proc;
    proc.add("self", "host", "900", 1000);
    proc.add("30", "", "30", 11);
    proc.add("31", "", "31\t7", 12);
    proc.add("32", "container", "32\t1", 1000);
    CHECK(proc.identify("host", 30) == "30 11");
    CHECK(proc.identify("container", 7) == "hidden 4242");
    CHECK(proc.identify("unknown", 7) == "hidden 4242");
    CHECK(proc.identify("host", 77) == "77 4242");
}

TEST_CASE("A /proc inherited from the host does not lend its numbers") {
    FakeProc proc;
    proc.add("self", "own", "900\t2", 0);
    proc.add("800", "own", "800\t1", 10);
    proc.add("5", "host", "5", 11);
    proc.add("700", "sibling", "700\t1", 12);
    CHECK(proc.identify("own", 1) == "1 10");
    CHECK(proc.identify("host", 5) == "hidden 4242");
    CHECK(proc.identify("sibling", 1) == "hidden 4242");
}

}  // namespace
}  // namespace deft::cli
