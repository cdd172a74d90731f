#include "config/options.hpp"

#include <string>
#include <vector>

#include "config/option_table.hpp"
#include "tests/unit/catch.hpp"

namespace deft {
namespace {

using namespace std::chrono_literals;

LoadedOptions load(const std::vector<std::string>& entries) {
    std::vector<const char*> environment;
    environment.reserve(entries.size() + 1);
    for (const std::string& entry : entries) {
        environment.push_back(entry.c_str());
    }
    environment.push_back(nullptr);
    return load_options(environment.data(), "/no/such/deft.conf");
}

Options accepted(const std::string& entry) {
    const LoadedOptions loaded = load({entry});
    CAPTURE(entry, loaded.errors, loaded.warnings);
    CHECK(loaded.errors.empty());
    CHECK(loaded.warnings.empty());
    return loaded.options;
}

void check_defaults(const Options& options) {
    CHECK(options.priority == 50);
    CHECK_FALSE(options.priority_given);
    CHECK(options.mode == Mode::automatic);
    CHECK(options.spacing == Spacing{});
    CHECK(options.min_share == Approx(0.01));
    CHECK(options.slo == Deadline{});
    CHECK(options.name.empty());
    CHECK(options.profile_dir.empty());
    CHECK((options.dir == "/run/deft" || options.dir == "/dev/shm/deft"));
    CHECK(options.log == LogLevel::warn);
}

void check_rejected(const std::string& variable, const std::vector<std::string>& values) {
    const std::string assignment = variable + "=";
    for (const std::string& value : values) {
        CAPTURE(variable, value);
        const LoadedOptions loaded = load({assignment + value});
        REQUIRE(loaded.errors.size() == 1);
        CHECK(
            loaded.errors[0].starts_with(fmt::format("{} takes {}", variable, find_option(variable)->takes)));
        check_defaults(loaded.options);
    }
}

TEST_CASE("Unset and empty options give the defaults") {
    check_defaults(load_options(nullptr, "/no/such/deft.conf").options);
    for (const OptionSpec& option : option_table()) {
        for (const char* empty : {"", "  ", "\r", "\"\"", "' '\r"}) {
            check_defaults(accepted(fmt::format("{}={}", option.variable, empty)));
        }
    }
}

TEST_CASE("The defaults that the help names are the real ones") {
    for (const char* variable : {"DEFT_SLO", "DEFT_MODE", "DEFT_SYNC_EVERY", "DEFT_MIN_SHARE", "DEFT_LOG"}) {
        check_defaults(accepted(fmt::format("{}={}", variable, find_option(variable)->default_text)));
    }
    CHECK(accepted(fmt::format("DEFT_PRIORITY={}", find_option("DEFT_PRIORITY")->default_text)).priority ==
          50);
}

TEST_CASE("A priority is read as people type it") {
    for (const std::string value :
         {"high", "HIGH", " High ", "high\r", "\"high\"\r", "' 75 '", "075", "high  # urgent",
          "'high'\t# urgent\r", "\u201chigh\u201d", "high\u00a0"}) {
        const Options options = accepted("DEFT_PRIORITY=" + value);
        CHECK(options.priority == 75);
        CHECK(options.priority_given);
    }
    CHECK(accepted("DEFT_PRIORITY=low").priority == 25);
    CHECK(accepted("DEFT_PRIORITY=0").priority == 0);
    CHECK(accepted("DEFT_PRIORITY=100").priority == 100);
    check_rejected("DEFT_PRIORITY",
                   {"hgih", "101", "-1", "7.5", "75%", "0x10", "4294967371", "\"high", "7 5"});
}

TEST_CASE("Modes and log levels are words in any case") {
    CHECK(accepted("DEFT_MODE=Gate").mode == Mode::gate);
    CHECK(accepted("DEFT_MODE=SYNC").mode == Mode::sync);
    CHECK(accepted("DEFT_MODE=off").mode == Mode::off);
    CHECK(accepted("DEFT_MODE=False").mode == Mode::off);
    CHECK(accepted("DEFT_LOG=DEBUG").log == LogLevel::debug);
    CHECK(accepted("DEFT_LOG=warning").log == LogLevel::warn);
    CHECK(accepted("DEFT_LOG=off").log == LogLevel::off);
    check_rejected("DEFT_MODE", {"gates", "1"});
    check_rejected("DEFT_LOG", {"loud", "3"});
}

TEST_CASE("Cutting is auto or off") {
    CHECK((Options{}.cut && accepted("DEFT_CUT=Auto\r").cut));
    CHECK((!accepted("DEFT_CUT=off # for now").cut && !accepted("DEFT_CUT=false").cut));
    check_rejected("DEFT_CUT", {"always", "2"});
}

TEST_CASE("Lean is a switch, and parking takes a time with its unit") {
    CHECK((accepted("DEFT_LEAN=Yes\r").lean && !accepted("DEFT_LEAN=0").lean));
    CHECK(accepted("DEFT_PARK_AFTER=10 MIN # idle").park_after == 10min);
    CHECK(accepted("DEFT_PARK_AFTER=0.1s").park_after == 100ms);
    for (const std::string value : {"never", "Never", "off", "0", "0s"}) {
        CHECK(accepted("DEFT_PARK_AFTER=" + value).park_after == 0s);
    }
    check_rejected("DEFT_LEAN", {"2", "lean"});
    check_rejected("DEFT_PARK_AFTER", {"30", "1", "99ms", "-1s", "soon"});
}

TEST_CASE("A spacing is a count, a time or auto") {
    CHECK(accepted("DEFT_SYNC_EVERY=4").spacing == Spacing{.kernels = 4});
    CHECK(accepted("DEFT_SYNC_EVERY=AUTO").spacing == Spacing{});
    for (const std::string value :
         {"200us", "200 US", "200\u00b5s", "200 \u03bcs", "0.2ms", ".2 ms", "0.0002s", "200000ns"}) {
        CHECK(accepted("DEFT_SYNC_EVERY=" + value).spacing == Spacing{.time = 200us});
    }
    check_rejected("DEFT_SYNC_EVERY", {"0", "0us", "-4", "0.5", "1.000", "1,5ms", "us", "20m", "61s",
                                       "1.2.3ms", "1e3us", "infs", "1000001", "99999999999999999999999s"});
}

TEST_CASE("A deadline is a time, a factor or none") {
    for (const std::string value : {"20ms", "20 MS", "0.02s", "'20ms' # one frame\r"}) {
        CHECK(accepted("DEFT_SLO=" + value).slo == Deadline{.time = 20ms});
    }
    for (const std::string value : {"1.6x", "1.6 X", "1.6\u00d7", "\"1.60 \u00d7\"\r"}) {
        CHECK(accepted("DEFT_SLO=" + value).slo == Deadline{.factor = 1.6});
    }
    for (const std::string value : {"none", "OFF", "false"}) {
        CHECK(accepted("DEFT_SLO=" + value).slo == Deadline{});
    }
    CHECK(accepted("DEFT_SLO=1x").slo == Deadline{.factor = 1});
    CHECK(accepted("DEFT_SLO=71min").slo == Deadline{.time = 4260s});
    check_rejected("DEFT_SLO", {"20", "1.6", "0", "0ms", "999ns", "0.99x", "0x", "-2x", "x", "1,6x", "1001x",
                                "nanx", "160%", "4261s", "72min", "20m"});
}

TEST_CASE("The default profile folder comes from the environment given") {
    CHECK(load({"HOME=/home/ada"}).options.profile_dir == "/home/ada/.cache/deft");
    CHECK(load({"HOME=/home/ada", "XDG_CACHE_HOME=/cache"}).options.profile_dir == "/cache/deft");
    for (const char* unusable : {"XDG_CACHE_HOME=", "XDG_CACHE_HOME=cache", "DEFT_PROFILE_DIR=~/p"}) {
        CHECK(load({unusable, "HOME=/h"}).options.profile_dir == "/h/.cache/deft");
    }
    CHECK(load({"HOME=", "HOMER=/h"}).options.profile_dir.empty());
    CHECK(load({"DEFT_PROFILE_DIR=My Profiles\r", "HOME=/h"}).options.profile_dir == "My Profiles");
    check_rejected("DEFT_PROFILE_DIR", {"~/profiles", "/p # mine"});
}

TEST_CASE("A share needs its percent sign, except zero") {
    CHECK(accepted("DEFT_MIN_SHARE=10%").min_share == Approx(0.1));
    CHECK(accepted("DEFT_MIN_SHARE=0.5 %").min_share == Approx(0.005));
    CHECK(accepted("DEFT_MIN_SHARE=100%").min_share == 1);
    CHECK(accepted("DEFT_MIN_SHARE=0").min_share == 0);
    CHECK(accepted("DEFT_MIN_SHARE=0%").min_share == 0);
    check_rejected("DEFT_MIN_SHARE", {"10", "0.1", "1", "100.1%", "-1%", "%", "nan%", "0,5%", "10%%"});
}

TEST_CASE("Names and folders keep their case and inner spaces") {
    CHECK(accepted("DEFT_NAME=\"Bob's Model=2\"\r").name == "Bob's Model=2");
    CHECK(accepted("DEFT_DIR= /dev/shm/My Table\r").dir == "/dev/shm/My Table");
    check_rejected("DEFT_DIR", {"~/deft", "$HOME/deft", "/dev/shm/deft # shared"});
    CHECK(accepted("DEFT_NAME=worker #2").name == "worker #2");
}

TEST_CASE("A wrong value spoils no other option and is quoted safely") {
    const LoadedOptions loaded =
        load({"DEFT_MODE=\x1b[2J", "DEFT_PRIORITY=low", "DEFT_PRIORITY=high", "junk"});
    CHECK(loaded.options.priority == 25);
    CHECK(loaded.errors ==
          std::vector<std::string>{
              R"(DEFT_MODE takes auto, gate, sync, observe or off, not "\x1b[2J"; using the default)"});
}

TEST_CASE("A name close to an option's gives a warning and has no effect") {
    const std::vector<std::pair<std::string, std::string>> slips{{"DEFT_PRIORTY", "DEFT_PRIORITY"},
                                                                 {"deft_priority", "DEFT_PRIORITY"},
                                                                 {"DEFT_PRIO", "DEFT_PRIORITY"},
                                                                 {"DEFT_PRIORITY ", "DEFT_PRIORITY"},
                                                                 {"\ufeffDEFT_PRIORITY", "DEFT_PRIORITY"},
                                                                 {"DEFT_MINSHARE", "DEFT_MIN_SHARE"},
                                                                 {"DEFT_SYNC-EVERY", "DEFT_SYNC_EVERY"},
                                                                 {"DEFT_MDOE", "DEFT_MODE"},
                                                                 {"DEFT_LOG_LEVEL", "DEFT_LOG"}};
    for (const auto& [typed, meant] : slips) {
        CAPTURE(typed);
        const LoadedOptions loaded = load({typed + "=high"});
        REQUIRE(loaded.warnings.size() == 1);
        CHECK(loaded.warnings[0].ends_with("did you mean " + meant + "?"));
        check_defaults(loaded.options);
    }
}

TEST_CASE("Other DEFT_ names are ignored") {
    for (const char* name : {"PORT", "SERVICE_HOST", "SERVICE_PORT", "PORT_80_TCP", "HOME", ""}) {
        check_defaults(accepted(fmt::format("DEFT_{}=1", name)));
    }
}

TEST_CASE("A size needs its unit") {
    for (const char* value : {"8GiB", "8Gi", "8G", "8 gib", "8192MiB", "0.0078125T"}) {
        CHECK(accepted(std::string("DEFT_MEMORY_LIMIT=") + value).memory_limit.bytes == 8ULL << 30U);
    }
    CHECK(accepted("DEFT_MEMORY_REQUEST=1.5GB").memory_request.bytes == 1'500'000'000);
    CHECK(accepted("DEFT_MEMORY_REQUEST=25%").memory_request.of(1000) == 250);
    CHECK(accepted("DEFT_MEMORY_LIMIT=none").memory_limit == MemorySize{});
    check_rejected("DEFT_MEMORY_LIMIT",
                   {"8", "0", "0%", "0GiB", "101%", "-1G", "1,5G", "8KiB", "8Gbit", "99999999T"});
}

TEST_CASE("The options of placement take words, counts and times") {
    CHECK(accepted("DEFT_GPU=Auto").gpus == 1);
    CHECK(accepted("DEFT_GPU=auto: 4").gpus == 4);
    check_rejected("DEFT_GPU", {"0", "1", "auto:0", "auto:", "auto:65"});
    CHECK(accepted("DEFT_EXCLUSIVE=Yes").exclusive);
    CHECK_FALSE(accepted("DEFT_EXCLUSIVE=0").exclusive);
    check_rejected("DEFT_EXCLUSIVE", {"2", "maybe"});
    CHECK(accepted("DEFT_GPU_WAIT=2h").gpu_wait == 2h);
    CHECK(accepted("DEFT_GPU_WAIT=0").gpu_wait == 0s);
    CHECK(accepted("DEFT_GPU_WAIT=forever").gpu_wait == std::chrono::nanoseconds::max());
    check_rejected("DEFT_GPU_WAIT", {"10", "1h30", "30m1h", "1m1m", "h", "1.5.2h", "1:30:00", "2 hourz", "1y",
                                     "-1h", "99999w"});
}

TEST_CASE("Times are read as Kubernetes, Prometheus, systemd and timeout write them") {
    const std::vector<std::pair<std::string, std::chrono::nanoseconds>> times{
        {"10m", 10min}, {"10 Minutes", 10min}, {"10mins", 10min},    {"1d", 24h},        {"1.5 days", 36h},
        {"2w", 336h},   {"2hr", 2h},           {"2 hours", 2h},      {"1h30m", 90min},   {"1h 30min", 90min},
        {"1h0m0s", 1h}, {"30 seconds", 30s},   {"1m0.5s", 60'500ms}, {"1s500ms", 1500ms}};
    for (const auto& [text, time] : times) {
        CHECK(accepted("DEFT_GPU_WAIT=" + text).gpu_wait == time);
        CHECK(accepted("DEFT_PARK_AFTER=" + text).park_after == time);
    }
    CHECK(accepted("DEFT_SLO=1m30s").slo == Deadline{.time = 90s});
}

TEST_CASE("A request is found by itself, or is a burst, or is set off by a gap or a range") {
    using Kind = RequestRule::Kind;
    CHECK(accepted("DEFT_REQUEST=Auto").request == RequestRule{});
    CHECK(accepted("DEFT_REQUEST=burst # each").request == RequestRule{Kind::burst});
    for (const std::string value : {"gap:5ms", "GAP: 5 ms", "'gap : 0.005s'\r"}) {
        CHECK(accepted("DEFT_REQUEST=" + value).request == RequestRule{Kind::gap, 5ms});
    }
    for (const std::string value : {"nvtx:Net::One frame", "NVTX: \"Net::One frame\""}) {
        CHECK(accepted("DEFT_REQUEST=" + value).request == RequestRule{Kind::nvtx, 0ms, "Net::One frame"});
    }
    check_rejected("DEFT_REQUEST",
                   {"5ms", "gap", "gap:", "gap:5", "gap:0ms", "gap:5m", "nvtx", "nvtx:", "frame"});
}

}  // namespace
}  // namespace deft
