#include "predictor/profile_file.hpp"

#include <fmt/format.h>

#include <sys/resource.h>
#include <sys/stat.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>

#include "predictor/delay_model.hpp"
#include "predictor/profile_file_format.hpp"
#include "predictor/profile_file_name.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"

namespace deft::predictor {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr const char* version_1 = DEFT_SOURCE_DIR "/tests/data/profile_v1.json";

/// What the version-1 file holds. No value is a default, so a field that is dropped shows.
Profile example() {
    Profile profile{"trainer",
                    "Example GPU",
                    25,
                    PointKind::sync,
                    {0ns, 1.6},
                    {2500ns, 3600ns, 11us},
                    {12.5, 3200us, 170us, true, 5120us, 0.75},
                    {},
                    {}};
    profile.workload.launches = {{40us, 900us, 0, true, false}, {1400us, 6us, 1, false, false},
                                 {20us, 5us, 2, false, false},  {300us, 12us, 3, false, true},
                                 {41us, 800us, 0, true, false}, {1390us, 7us, 1, false, false},
                                 {21us, 5us, 2, false, false},  {310us, 11us, 3, false, true}};
    profile.workload.requests = 2;
    profile.workload.names = {"copy", "gemm", "caf\xe9 \"a\\b\"", "graph"};
    profile.kernels = {{UINT64_MAX, 1400us}, {1, 20us}, {0x9e37'79b9'7f4a'7c15, 40us}};
    return profile;
}

std::string example_text() {
    std::ifstream file(version_1);
    return {std::istreambuf_iterator<char>(file), {}};
}

std::string example_with(std::string_view from, std::string_view to) {
    std::string text = example_text();
    return text.replace(text.find(from), from.size(), to);
}

template <typename Action>
void check_fails(Action action, const std::string& path, std::string_view cause) {
    std::string message;
    try {
        action();
    } catch (const std::runtime_error& error) {
        message = error.what();
    }
    CAPTURE(message, cause);
    CHECK(message.find(path) != std::string::npos);
    CHECK(message.find(cause) != std::string::npos);
}

struct Folder {
    shm::PrivateTable root;
    std::string dir = root.dir();
    std::string path = dir + "/profile.json";

    void put(const std::string& text) const {
        fs::create_directories(dir);
        std::ofstream(path) << text;
    }
    void check_refused(std::string_view cause) const {
        check_fails([&] { load_profile(path); }, path, cause);
    }
    std::ptrdiff_t file_count() const { return std::distance(fs::directory_iterator(dir), {}); }
};

TEST_CASE("A version-1 profile still opens whole, and under the same file name") {
    CHECK(load_profile(version_1) == example());
    CHECK(profile_path("/p", "trainer", "Example GPU") ==
          "/p/trainer-ecf2dc7cf0a8d902.Example_GPU-082c1e499e241003.json");
}

TEST_CASE_METHOD(Folder, "A saved profile comes back equal, from a private folder with nothing else in it") {
    CHECK_FALSE(load_profile(path));
    for (const Profile& profile : {Profile{}, example()}) {
        save_profile(path, profile);
        CHECK(load_profile(path) == profile);
    }
    CHECK(file_count() == 1);
    CHECK(fs::status(dir).permissions() == fs::perms::owner_all);
}

TEST_CASE_METHOD(Folder, "Any name gets a file of its own and matches on loading") {
    const std::vector<std::string> names{"a/b",
                                         "a_b",
                                         "A_b",
                                         "..",
                                         "../x",
                                         "-rf",
                                         "\xff",
                                         R"(\xff)",
                                         "\"\n\x1b",
                                         "推理",
                                         std::string("a\0b", 3),
                                         std::string(100'000, 'n'),
                                         std::string(100'001, 'n')};
    for (const std::string& name : names) {
        Profile profile = example();
        profile.name = profile.gpu_model = profile.workload.names[0] = name;
        const fs::path own = profile_path(dir, name, name);
        save_profile(own, profile);
        CHECK(load_own_profile(own, name, name) == profile);
        CHECK(std::count_if(names.begin(), names.end(), [&](const std::string& other) {
                  return is_profile_of(own.filename().native(), other);
              }) == 1);
    }
    CHECK(file_count() == std::ssize(names));
}

TEST_CASE_METHOD(Folder, "A full profile is compact") {
    Profile profile = example();
    profile.workload.launches.assign(6000, {123'456ns, 12'345ns, 3, false, false});
    profile.kernels.assign(KernelProfile::capacity, {UINT64_MAX, 123'456ns});
    save_profile(path, profile);
    CHECK(load_profile(path) == profile);
    CHECK(fs::file_size(path) < 400'000);
}

TEST_CASE_METHOD(Folder, "Whatever is saved can be loaded") {
    Profile wild = example();
    wild.traffic = {NAN, 1000h, -1ns, true, 100'000h, 7};
    wild.workload.launches[0] = {-1ns, 1000h, 0, true, false};
    wild.workload.requests = 0;
    save_profile(path, wild);
    const Profile tamed = load_profile(path).value_or(Profile{});
    CHECK(tamed.traffic == Traffic{0, 24h, 0ns, true, 24h, 1});
    CHECK(tamed.workload.launches.at(0) == Launch{0ns, 100s, 0, true, false});

    wild.workload.launches.resize(file_format::most_rows + 1);
    save_profile(path, wild);
    CHECK(load_profile(path).value_or(wild).workload == Workload{});
}

TEST_CASE("The largest values that a file may hold do not overflow the model") {
    using namespace file_format;
    const Workload workload{
        std::vector<Launch>(most_rows, {longest_launch, longest_launch, 0, true, true}), 1, {"k"}};
    const PointPolicy policy{PointKind::sync, {.kernels = 1}, {longest_point, longest_point, longest_point}};
    const Rival rival{100, {highest_rate_hz, longest_request, longest_request, true, longest_request, 1}};
    CHECK(shared_latency(workload, policy, {&rival, 1}) > 90 * Timeline(workload, &policy).latency());
}

TEST_CASE_METHOD(Folder, "A profile survives what editors and tools do to JSON") {
    for (const std::string& text : {"\xef\xbb\xbf" + example_text(), example_with("\n", "\r\n\t "),
                                    example_with("2500", "2.5e3"), example_with("25,", "25.0,"),
                                    example_with(R"("format":"deft-profile","version":1)",
                                                 R"("version":1,"new":[{}],"format":"deft-profile")")}) {
        put(text);
        CHECK(load_profile(path) == example());
    }
}

TEST_CASE_METHOD(Folder, "A damaged or foreign profile is refused with its cause") {
    std::string crowd(2'000'001, ',');
    for (std::size_t i = 0; i < crowd.size(); i += 2) {
        crowd[i] = '0';
    }
    const std::vector<std::pair<std::string, std::string>> cases{
        {"", "it is empty"},
        {" \r\n", "it is empty"},
        {"name,priority\n", "not JSON"},
        {example_text() + "}", "not JSON (line 9"},
        {"\xff\xfe{", "UTF-16"},
        {std::string(1'000'000, '['), "nested"},
        {fmt::format("[{}]", crowd), "more than 1000000 values"},
        {R"({"traceEvents":[]})", "no Deft profile"},
        {"[]", "no Deft profile"},
        {R"({"format":7})", "no Deft profile"},
        {R"({"format":"deft-profile","version":2})", "version 2, and this Deft reads up to 1; upgrade"},
        {example_with(R"("version":1)", R"("version":0)"), "version must be"},
        {example_with(":25,", ":101,"), "priority must be a whole number from 0 to 100, not 101"},
        {example_with(":25,", ":25.5,"), "priority must be"},
        {example_with(":25,", R"(:"25",)"), "priority must be"},
        {example_with(R"("sync",)", R"("off",)"), "mode must be"},
        {example_with("1.6", "0.5"), "slo.factor must be"},
        {example_with("12.5", "NaN"), "not JSON (line 4"},
        {example_with("12.5", "null"), "demand.rate_hz must be"},
        {example_with("12.5", "1e999"), "out of range"},
        {example_with("0.75", "1.5"), "demand.trust must be"},
        {example_with("trust", "faith"), "demand.trust is missing"},
        {example_with(R"("requests":2)", R"("requests":0)"), "workload.requests must be"},
        {example_with("[1400000,", "[-1,"), "launches[1][0] must be"},
        {example_with("[1400000,", "[18446744073709551615,"), "launches[1][0] must be"},
        {example_with("6000,1,0", "6000,4,0"), "launches[1][2] must be an index"},
        {example_with("6000,1,0", "6000,1"), "launches[1][3] is missing"},
        {example_with("ffffffff", "1ffffffff"), "kernels[0][0] must be"}};
    for (const auto& [text, cause] : cases) {
        put(text);
        check_refused(cause);
    }
}

TEST_CASE_METHOD(Folder, "A profile cut at any byte is called truncated") {
    const std::string text = example_text();
    for (std::size_t size = 1; size <= text.rfind('}'); ++size) {
        put(text.substr(0, size));
        check_refused("truncated");
    }
}

TEST_CASE_METHOD(Folder, "What is too large or no plain file is refused unread") {
    put("");
    fs::resize_file(path, std::uintmax_t{1} << 40U);
    check_refused("64 MiB");
    fs::remove(path);
    REQUIRE(mkfifo(path.c_str(), 0600) == 0);
    check_refused("not a regular file");
}

TEST_CASE("The profile of another name or GPU model is refused") {
    check_fails([] { load_own_profile(version_1, "server", "Example GPU"); }, version_1,
                R"(another name, "trainer")");
    check_fails([] { load_own_profile(version_1, "trainer", "H100"); }, version_1,
                R"(another GPU model, "Example GPU")");
}

TEST_CASE_METHOD(Folder, "A save that fails leaves things as they were") {
    SECTION("a folder is in the way") {
        fs::create_directories(path);
        check_fails([&] { save_profile(path, example()); }, path, "DEFT_PROFILE_DIR");
    }
    SECTION("the file size limit is too low") {
        save_profile(path, example());
        rlimit usual{};
        REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
        check_fails(
            [&] {
                const std::unique_ptr<rlimit, void (*)(rlimit*)> restore(
                    &usual, [](rlimit* limit) { setrlimit(RLIMIT_FSIZE, limit); });
                const rlimit low{10, usual.rlim_max};
                setrlimit(RLIMIT_FSIZE, &low);
                save_profile(path, Profile{});
            },
            path, "too large");
        CHECK(load_profile(path) == example());
    }
    CHECK(file_count() == 1);
}

TEST_CASE_METHOD(Folder, "A reader never sees half of a save") {
    save_profile(path, example());
    const auto keep_saving = [this](const std::stop_token& stop, const Profile& profile) {
        while (!stop.stop_requested()) {
            save_profile(path, profile);
        }
    };
    const std::jthread first(keep_saving, example());
    const std::jthread second(keep_saving, Profile{});
    for (int i = 0; i < 500; ++i) {
        const auto seen = load_profile(path);
        REQUIRE((seen == example() || seen == Profile{}));
    }
}

}  // namespace
}  // namespace deft::predictor
