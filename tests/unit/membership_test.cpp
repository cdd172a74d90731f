#include "shm/table/membership.hpp"

#include "shm/table/table_file.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <fstream>
#include <future>
#include <set>

#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::shm {
namespace {

namespace fs = std::filesystem;

void overwrite(const std::string& path, const Signature& signature) {
    std::fstream(path, std::ios::in | std::ios::out | std::ios::binary)
        .write(reinterpret_cast<const char*>(&signature), sizeof signature);
}

/// Empty if joining succeeds.
std::string refusal(const PrivateTable& table) {
    try {
        static_cast<void>(table.join_briefly(50));
    } catch (const std::runtime_error& error) {
        return error.what();
    }
    return "";
}

TEST_CASE_METHOD(PrivateTable, "1,024 members join, and the next is told that the table is full") {
    std::vector<std::unique_ptr<Membership>> all;
    while (all.size() < 1024) {
        all.push_back(join_briefly(25));
    }
    CHECK(members().size() == 1024);
    CHECK(refusal(*this).starts_with(path() + " is full, with 1024 processes"));
    all.erase(all.begin() + 700);
    const Membership& urgent = join(75);
    CHECK(urgent.index() == 700);
    begin_burst(urgent);
    CHECK(std::ranges::none_of(all, [](const auto& each) { return each->gate().open(); }));
}

TEST_CASE_METHOD(PrivateTable, "Members that start at once get one table and a slot each") {
    std::array<std::future<std::unique_ptr<Membership>>, 16> starting;
    for (auto& each : starting) {
        each = std::async(std::launch::async, [this] { return join_briefly(50); });
    }
    std::vector<std::unique_ptr<Membership>> all;
    std::set<std::uint32_t> slots;
    for (auto& each : starting) {
        slots.insert(all.emplace_back(each.get())->index());
    }
    CHECK(slots.size() == 16);
    CHECK(members().size() == 16);
    CHECK(std::distance(fs::recursive_directory_iterator(fs::path(dir()).parent_path()), {}) == 2);
}

TEST_CASE_METHOD(PrivateTable, "A dead member's slot is reused clean, under a new generation") {
    MemberInfo dead;
    {
        const auto owner = join_briefly(90, 0, "a longer name");
        const Membership& first = *owner;
        begin_burst(first);
        first.statistics().launches = 7;
        first.statistics().forecast.store({.launches = 7});
        first.statistics().obstacle.store("gemm");
        dead = members().at(0);
    }
    CHECK(members().empty());
    CHECK_FALSE(set_priority(path(), dead, 1));

    join(10, 0, "next");
    CHECK_FALSE(set_priority(path(), dead, 1));
    CHECK_FALSE(set_tuning(path(), dead, {.spacing_kernels = 4}));
    const MemberInfo info = members().at(0);
    CHECK((info.slot == dead.slot && info.generation == dead.generation + 1));
    CHECK((info.name == "next" && info.priority == 10 && info.state == MemberState::idle));
    CHECK(info.launches + info.bursts + info.forecast.launches + info.tuning.spacing_kernels == 0);
    CHECK(info.obstacle.empty());
}

TEST_CASE_METHOD(PrivateTable, "A member that has left keeps its slot, since queued work may read its gate") {
    const Membership& first = join(50);
    first.leave();
    CHECK(members().empty());
    CHECK(join(50).index() != first.index());
}

TEST_CASE_METHOD(PrivateTable, "A second view of a slot shows its gate, even once the file is gone") {
    const Membership& urgent = join(75);
    const Membership& member = join(25);
    fs::remove(path());
    const PageView page = member.view_of_gate();
    const auto* view =
        reinterpret_cast<const std::atomic<std::uint32_t>*>(static_cast<char*>(page.page) + page.offset);
    CHECK(Gate{*view}.open());
    begin_burst(urgent);
    CHECK_FALSE(Gate{*view}.open());
    ::munmap(page.page, page.size);
}

TEST_CASE_METHOD(PrivateTable,
                 "After a move, the gate in the earlier table stays open whatever is written there") {
    const Membership& urgent = join(75);
    Membership& member = join(25);
    Control& earlier = member.control();
    const Status as_a_member = member.status();
    begin_burst(urgent);
    fs::remove(path());
    member.move_to(lock_slot(dir(), "GPU-0"), {"moved", 25, 0, {}});
    CHECK(Gate{earlier.gate}.open());
    CHECK(members().at(0).name == "moved");

    earlier.status = as_a_member.word;
    earlier.gate = 0;
    member.beat(now());
    CHECK(Gate{earlier.gate}.open());
}

TEST_CASE_METHOD(PrivateTable, "A table of another version is refused, naming both versions") {
    ensure_table(dir(), "GPU-0");
    overwrite(path(), {.magic = table_magic, .version = 99});
    const std::string expected = " is a table of version 99, and this Deft uses version ";
    CHECK(refusal(*this).starts_with(path() + expected + std::to_string(table_version)));
    CHECK_THROWS_WITH(members(), refusal(*this));
}

TEST_CASE_METHOD(PrivateTable, "A damaged table is refused and left in place") {
    ensure_table(dir(), "GPU-0");
    SECTION("overwritten") {
        overwrite(path(), {.magic = 1});
    }
    SECTION("an empty file that has another name") {
        fs::resize_file(path(), 0);
        fs::create_hard_link(path(), dir() + "/other");
    }
    SECTION("a pipe") {
        fs::remove(path());
        REQUIRE(::mkfifo(path().c_str(), S_IRWXU) == 0);
    }
    CHECK(refusal(*this).starts_with(path() + " is damaged or not a Deft table; remove it"));
    CHECK_THROWS_WITH(members(), refusal(*this));
}

TEST_CASE_METHOD(PrivateTable, "A table that was rolled back to an older copy counts as overwritten") {
    const Membership& member = join(50);
    member.beat(soon());
    CHECK(member.condition() == Condition::intact);
    member.control().heartbeat = to_word(now());
    member.beat(soon());
    CHECK(member.condition() == Condition::overwritten);
}

TEST_CASE_METHOD(PrivateTable, "A wild count of slots is not trusted") {
    const Membership& member = join(50);
    member.table().header.slots_used = UINT32_MAX;
    CHECK(join_briefly(75)->gate().outranks());
    CHECK(members().size() == 1);
}

TEST_CASE_METHOD(PrivateTable, "A member that a damaged count of slots leaves out still opens its gate") {
    const Membership& urgent = join(75);
    const Membership& background = join(25);
    begin_burst(urgent);
    urgent.beat(now());
    REQUIRE(background.gate().held());
    urgent.table().header.slots_used = 1;
    turn_idle(urgent);
    SECTION("at a late heartbeat") {
        background.beat(now() + policy::forgotten_after);
    }
    SECTION("when it leaves") {
        background.leave();
    }
    CHECK(background.gate().open());
}

TEST_CASE_METHOD(PrivateTable, "A new folder and table are open to all users, whatever the umask") {
    const mode_t before = ::umask(077);
    join(50);
    CHECK(::umask(before) == 077);
    CHECK(fs::status(dir()).permissions() == fs::perms{01777});
    CHECK(fs::status(path()).permissions() == fs::perms{0666});
}

TEST_CASE_METHOD(PrivateTable, "A table is no more open than the folder that an administrator made") {
    fs::create_directory(dir());
    fs::permissions(dir(), fs::perms{0770});
    join(50);
    CHECK(fs::status(path()).permissions() == fs::perms{0660});
}

}  // namespace
}  // namespace deft::shm
