#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "config/account.hpp"
#include "config/options.hpp"
#include "support/account.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft {
namespace {

using namespace std::string_literals;
using Catch::Matchers::StartsWith;

struct Files : shm::PrivateTable {
    Files() { std::filesystem::create_directory(dir()); }

    [[nodiscard]] LoadedOptions load(const std::string& text,
                                     std::vector<const char*> environment = {}) const {
        std::ofstream(system, std::ios::binary) << text;
        environment.push_back(nullptr);
        return load_options(environment.data(), system);
    }

    [[nodiscard]] Options accepted(const std::string& text,
                                   const std::vector<const char*>& environment = {}) const {
        const LoadedOptions loaded = load(text, environment);
        CAPTURE(text, loaded.config_errors, loaded.warnings);
        CHECK(loaded.config_errors.empty());
        CHECK(loaded.warnings.empty());
        return loaded.options;
    }

    [[nodiscard]] std::string error_of(const std::string& text) const {
        const LoadedOptions loaded = load(text);
        REQUIRE(loaded.config_errors.size() == 1);
        return loaded.config_errors[0];
    }

    std::string system = dir() + "/deft.conf";
};

std::string in_utf16(std::string_view ascii, bool little_endian) {
    std::string bytes = little_endian ? "\xff\xfe" : "\xfe\xff";
    for (const char letter : ascii) {
        bytes += little_endian ? std::string{letter, '\0'} : std::string{'\0', letter};
    }
    return bytes;
}

TEST_CASE_METHOD(Files, "Defaults are read as people and Windows editors write them") {
    for (const std::string& text : {
             "DEFT_PRIORITY=low\nDEFT_GPU=auto\n"s,
             "\ufeffDEFT_PRIORITY=low\r\n\r\nDEFT_GPU=auto"s,
             "DEFT_PRIORITY=low\rDEFT_GPU=auto\r"s,
             "# Lab\n; caf\xe9\n  deft_priority = \"Low\"  # at night\n\texport DEFT_GPU='auto'\n"s,
             "DEFT_PRIORITY=high\nSET DEFT_PRIORITY=low\nDEFT_LOG=\n\ufeffDEFT_GPU=auto\n"s,
             in_utf16("DEFT_PRIORITY=low\r\nDEFT_GPU=auto\r\n", true),
             in_utf16("DEFT_PRIORITY=low\r\nDEFT_GPU=auto\r\n", false),
         }) {
        const Options options = accepted(text);
        CHECK(options.priority == 25);
        CHECK(options.gpus == 1);
    }
}

TEST_CASE_METHOD(Files, "A variable wins over the file, unless it is empty") {
    const Options options =
        accepted("DEFT_PRIORITY=low\nDEFT_EXCLUSIVE=yes", {"DEFT_PRIORITY=high", "DEFT_EXCLUSIVE="});
    CHECK(options.priority == 75);
    CHECK(options.exclusive);
}

TEST_CASE_METHOD(Files, "A wrong line is named, and the others count") {
    CHECK_THAT(error_of("\r\nDEFT_PRIORITY=hgih"), StartsWith(system + ":2: DEFT_PRIORITY takes low"));
    CHECK_THAT(error_of("DEFT_PRIORITY low"), StartsWith(system + ":1: a line takes NAME=value"));
    CHECK_THAT(error_of("DEFT_MAX_PRIORITY.bob=low"),
               StartsWith(system + ":1: DEFT_MAX_PRIORITY.bob is for nobody"));
    CHECK_THAT(error_of("DEFT_MAX_MEMORY.user.\x1b=8"),
               StartsWith(system + ":1: DEFT_MAX_MEMORY.user.\\x1b takes"));
    CHECK(load("nonsense\nDEFT_PRIORITY=low").options.priority == 25);

    const LoadedOptions loaded = load("DEFT_PRIORTY=low\nDEFT_PRIORITY.user.no such user=low");
    REQUIRE(loaded.warnings.size() == 2);
    CHECK(loaded.warnings[0].ends_with("did you mean DEFT_PRIORITY?"));
    CHECK(loaded.options.priority == 50);
}

TEST_CASE_METHOD(Files, "A line that is not text is named, and the others count") {
    const std::string line = "DEFT_PRIORITY=low\n";
    for (const std::string& text : {line + "DEFT_DIR=/a\0b"s, in_utf16(line, true) + "DEFT_GPU=auto\n"}) {
        CHECK_THAT(error_of(text), StartsWith(system + ":2: "));
        CHECK(load(text).options.priority == 25);
    }
    CHECK(error_of(in_utf16("DEFT_PRIORITY=low", true).substr(2)).ends_with("save the file as UTF-8"));
}

TEST_CASE_METHOD(Files, "What only a shell would understand is named, and never taken literally") {
    for (const std::string value : {"$HOME/deft", "/run/${USER}", "\"/run/$USER\"", "/run/$(id -u)",
                                    "/run/`id -u`", "/a; export DEFT_DIR", "/a;", "/a && true",
                                    "/a DEFT_GPU=auto", "/my\\ dir", "/a \\", "\"/a", "'/a'/'b'"}) {
        CAPTURE(value);
        const std::string text = "DEFT_DIR=/kept\nDEFT_DIR=" + value + "\nDEFT_PRIORITY=low";
        CHECK_THAT(error_of(text), StartsWith(system + ":2: DEFT_DIR takes one plain value, since no shell"));
        CHECK(load(text).options.dir == "/kept");
        CHECK(load(text).options.priority == 25);
    }
    CHECK(load("DEFT_MEMORY_LIMIT=$LIMIT").options.memory_limit_unreadable);
    CHECK(accepted("DEFT_PRIORITY=low # costs $5; really").priority == 25);
    CHECK(accepted("DEFT_NAME='$5; a'").name == "$5; a");
    CHECK(accepted("DEFT_NAME=Bob's R&D run #3").name == "Bob's R&D run #3");
    CHECK(accepted("DEFT_NAME=\"run #3\"  # the third").name == "run #3");
}

TEST_CASE_METHOD(Files, "Another program's file gives only a few messages") {
    std::string text;
    for (int line = 0; line < 100; ++line) {
        text += "[section]\nkey=value\n";
    }
    const LoadedOptions loaded = load(text);
    CHECK(loaded.config_errors.size() + loaded.warnings.size() == 10);
    CHECK(loaded.warnings.back().ends_with("(and 95 more lines)"));
}

TEST_CASE_METHOD(Files, "A file that is too large or no regular file is refused whole") {
    const std::string line = "DEFT_PRIORITY=low\n";
    const std::string largest = line + std::string((1U << 20U) - line.size(), '\n');
    CHECK(accepted(largest).priority == 25);
    CHECK(error_of(largest + "\n").ends_with("over the limit of 1 MiB"));
    CHECK(load(largest + "\n").options.priority == 50);

    const std::string pipe = dir() + "/pipe";
    REQUIRE(::mkfifo(pipe.c_str(), 0600) == 0);
    CHECK(load_options(nullptr, pipe).config_errors.at(0).ends_with("not a regular file"));
}

TEST_CASE_METHOD(Files, "An unreadable memory limit is remembered until a readable one replaces it") {
    CHECK(load("DEFT_MEMORY_LIMIT=8").options.memory_limit_unreadable);
    CHECK(load("DEFT_MEMORY_LIMIT=8GiB", {"DEFT_MEMORY_LIMIT=8"}).options.memory_limit_unreadable);
    CHECK_FALSE(load("DEFT_MEMORY_LIMIT=8", {"DEFT_MEMORY_LIMIT=8GiB"}).options.memory_limit_unreadable);
}

TEST_CASE_METHOD(Files, "A ceiling for the user wins over one for a group, and that over one for all") {
    const std::string all = "DEFT_MAX_PRIORITY=10\nDEFT_MAX_PRIORITY.user.4242=99\n";
    const std::string group = fmt::format("DEFT_MAX_PRIORITY.group.{}=20\n", own_group_names().back());
    const std::string user = fmt::format("deft_max_priority.User.{} = 30\n", ::geteuid());
    CHECK(accepted(all).priority == 10);
    CHECK(accepted(group + all).priority == 20);
    CHECK(accepted(user + group + all).priority == 30);
    CHECK(accepted(fmt::format("DEFT_MAX_PRIORITY.user.{}=5", own_user_names().back())).priority == 5);
}

TEST_CASE_METHOD(Files, "A ceiling takes lists, and the marks of limits.conf and sudoers") {
    const auto priority_under = [&](const char* scope) {
        const std::string text =
            fmt::format(fmt::runtime(scope), own_user_names().back(), own_group_names().back());
        return accepted("DEFT_MAX_PRIORITY." + text + "=low").priority;
    };
    for (const char* own : {"user.4242,{0}", "users.{0}, 4242", "user.*", "*", "group.@{1}", "group.%{1}",
                            "@{1}", "user.4242,@{1}", "groups.4242,{1}"}) {
        CAPTURE(own);
        CHECK(priority_under(own) == 25);
    }
    CHECK(priority_under("user.4242,4243,@4244") == 50);
    for (const std::string unreadable : {"user", "user.", "user.4242,,4243", "group.@", "team.root"}) {
        CHECK_THAT(error_of("DEFT_MAX_PRIORITY." + unreadable + "=low"),
                   StartsWith(system + ":1: DEFT_MAX_PRIORITY." + unreadable + " is for nobody"));
    }
    // A group in a list of users is as specific as any group.
    CHECK(accepted(fmt::format("DEFT_MAX_PRIORITY.user.{}=30\nDEFT_MAX_PRIORITY.user.@{}=20", ::geteuid(),
                               ::getegid()))
              .priority == 30);
}

TEST_CASE_METHOD(Files, "A user or group that does not exist is named, and the rest of its list counts") {
    const LoadedOptions loaded = load(fmt::format(
        "DEFT_MAX_PRIORITY.user.no such user,{}=low\nDEFT_MAX_EXCLUSIVE.group.studnets=0", ::geteuid()));
    REQUIRE(loaded.warnings.size() == 2);
    CHECK_THAT(loaded.warnings[0], StartsWith(system + ":1: there is no user \"no such user\""));
    CHECK_THAT(loaded.warnings[1], StartsWith(system + ":2: there is no group \"studnets\""));
    CHECK(loaded.options.priority == 25);
}

TEST_CASE_METHOD(Files, "A request above a ceiling is lowered, with a warning") {
    const std::string text =
        "DEFT_MAX_PRIORITY=normal\nDEFT_MAX_MIN_SHARE=5%\nDEFT_MAX_MEMORY=25%\nDEFT_MAX_EXCLUSIVE=0";
    const LoadedOptions loaded = load(text, {"DEFT_PRIORITY=high", "DEFT_MIN_SHARE=50%"});
    CHECK(loaded.options.priority == 50);
    CHECK(loaded.options.min_share == Approx(0.05));
    CHECK(loaded.options.ceilings.memory.of(400) == 100);
    CHECK(loaded.options.ceilings.exclusive_devices == 0U);
    CHECK(loaded.warnings ==
          std::vector{"the priority 75 is lowered to 50, this user's DEFT_MAX_PRIORITY"s,
                      "the minimum share 50% is lowered to 5%, this user's DEFT_MAX_MIN_SHARE"s});
    CHECK(accepted(text, {"DEFT_PRIORITY=low"}).priority == 25);
}

TEST_CASE_METHOD(Files, "DEFT_CONFIG replaces the system's defaults, but not its ceilings") {
    const std::string own = dir() + "/own.conf";
    const std::string variable = "DEFT_CONFIG=" + own;
    CHECK(load("", {variable.c_str()}).config_errors.at(0).ends_with("correct DEFT_CONFIG"));

    std::ofstream(own) << "DEFT_PRIORITY=90\nDEFT_MAX_PRIORITY=100\n";
    const Options options = accepted("DEFT_EXCLUSIVE=1\nDEFT_MAX_PRIORITY=60", {variable.c_str()});
    CHECK(options.priority == 60);
    CHECK_FALSE(options.exclusive);
}

TEST_CASE_METHOD(Files, "Any option can have a default for a user, a group or a namespace") {
    const std::string text = fmt::format(
        "DEFT_PARK_AFTER.namespace.Web=3s\nDEFT_PARK_AFTER.group.{}=2s\nDEFT_PARK_AFTER=1s\n"
        "DEFT_PARK_AFTER.user.4242=9s\nDEFT_MEMORY_LIMIT.user.{}=1GiB",
        ::getegid(), ::geteuid());
    CHECK(accepted(text).park_after == std::chrono::seconds(2));
    CHECK(accepted(text).memory_limit.bytes == 1U << 30U);
    CHECK(accepted(text, {"POD_NAMESPACE=web"}).park_after == std::chrono::seconds(3));
    CHECK(accepted(text, {"DEFT_PARK_AFTER=5s"}).park_after == std::chrono::seconds(5));

    // Somebody else's wrong limit is reported, and stops only their CUDA.
    CHECK_THAT(error_of("DEFT_MEMORY_QUOTA.user.4242=8"), StartsWith(system + ":1: "));
    CHECK_FALSE(load("DEFT_MEMORY_QUOTA.user.4242=8").options.memory_limit_unreadable);
    CHECK(load("DEFT_MEMORY_QUOTA=8", {"DEFT_MEMORY_LIMIT=8GiB"}).options.memory_limit_unreadable);
}

TEST_CASE_METHOD(Files, "A weight is the account's in the file, and a process's own divides that") {
    const auto terms = [&](const std::string& text, const std::vector<const char*>& environment = {}) {
        const ShareTerms shares = accepted(text, environment).shares;
        return fmt::format("{} {} {} {}", shares.on, name_of(shares.account), shares.account_weight,
                           shares.weight);
    };
    const std::string user = fmt::format("DEFT_WEIGHT.user.{}=3\n", ::geteuid());
    const std::string group = fmt::format("DEFT_WEIGHT.group.{}=2\n", ::getegid());
    CHECK(terms("") == "false process 1 1");
    CHECK(terms("", {"DEFT_WEIGHT=0.5"}) == "true process 0.5 1");
    CHECK(terms("DEFT_SHARE_BY=job\n" + user) == "true job 3 1");
    CHECK(terms("DEFT_SHARE_BY=User\n" + group) == "true user 2 1");
    CHECK(terms("DEFT_SHARE_BY=user\n" + user + group, {"DEFT_WEIGHT=100"}) == "true user 3 100");
    CHECK(terms("DEFT_SHARE_BY=group\n" + user + group) == "true group 2 3");
    CHECK(terms(user) == "true user 3 1");
    const std::string by_namespace = "DEFT_SHARE_BY=namespace\nDEFT_WEIGHT.namespace.web=4\n";
    CHECK(terms(by_namespace, {"POD_NAMESPACE=web"}) == "true namespace 4 1");
    CHECK(terms(by_namespace) == "true user 1 1");
    CHECK(share_account(accepted(by_namespace, {"POD_NAMESPACE=web"})).id !=
          share_account(accepted(by_namespace, {"POD_NAMESPACE=shop"})).id);
    CHECK(quota_account(accepted("")).kind == AccountKind::user);

    const LoadedOptions loaded = load("DEFT_MAX_WEIGHT=2", {"DEFT_WEIGHT=9", "DEFT_SHARE_BY=job"});
    CHECK(loaded.options.shares.account_weight == 2);
    CHECK(loaded.warnings == std::vector{"DEFT_SHARE_BY is ignored; it counts only in /etc/deft.conf"s,
                                         "the weight 9 is lowered to 2, this user's DEFT_MAX_WEIGHT"s});
}

TEST_CASE_METHOD(Files, "No option gets around a share, a ceiling on compute or a quota") {
    const std::string own = dir() + "/own.conf";
    std::ofstream(own) << fmt::format(
        "DEFT_SHARE_BY=process\nDEFT_WEIGHT.user.{}=99\nDEFT_MAX_COMPUTE=none\nDEFT_MEMORY_QUOTA=none\n"
        "DEFT_MAX_MIN_SHARE=100%\nDEFT_MIN_SHARE=100%\n",
        ::geteuid());
    const std::string variable = "DEFT_CONFIG=" + own;
    const std::vector escapes{variable.c_str(), "DEFT_MODE=off", "DEFT_DIR=/elsewhere", "DEFT_USAGE_DIR=off",
                              "DEFT_SYNC_EVERY=60s"};
    for (const char* term : {"DEFT_SHARE_BY=user", "DEFT_MAX_COMPUTE=30%", "DEFT_MEMORY_QUOTA=1GiB"}) {
        const std::string text = fmt::format("DEFT_DIR={}\n{}", dir(), term);
        const Options meant = accepted(text);
        const LoadedOptions loaded = load(text, escapes);
        const Options& options = loaded.options;
        CHECK(loaded.overruled.size() == 4);
        CHECK(options.mode == Mode::automatic);
        CHECK(options.dir == dir());
        CHECK(options.usage_dir == meant.usage_dir);
        CHECK(options.spacing == Spacing{});
        CHECK(options.min_share == meant.min_share);
        CHECK(options.ceilings.compute == meant.ceilings.compute);
        CHECK(options.memory_quota == meant.memory_quota);
        CHECK(quota_account(options).id == quota_account(meant).id);
        CHECK((!meant.shares.on || options.shares.account_weight == 1));
    }
    CHECK(load("DEFT_MAX_PRIORITY=normal", escapes).options.mode == Mode::off);
    CHECK(load("DEFT_SHARE_BY=user\nDEFT_MODE=off", escapes).options.mode == Mode::off);
}

TEST_CASE_METHOD(Files, "A user who must give way to others cannot observe") {
    for (const char* term : {"DEFT_SHARE_BY=user", "DEFT_MAX_COMPUTE=30%", "DEFT_MEMORY_QUOTA=1GiB",
                             "DEFT_MAX_PRIORITY=normal", "DEFT_MAX_MIN_SHARE=5%"}) {
        const LoadedOptions loaded = load(term, {"DEFT_MODE=observe"});
        CHECK(loaded.options.mode == Mode::automatic);
        CHECK_FALSE(loaded.options.may_observe);
        CHECK(loaded.overruled.size() == 1);
        CHECK(accepted(fmt::format("{}\nDEFT_MODE=observe", term)).mode == Mode::observe);
    }
    CHECK(load("DEFT_MAX_MEMORY=50%", {"DEFT_MODE=observe"}).options.mode == Mode::observe);
}

}  // namespace
}  // namespace deft
