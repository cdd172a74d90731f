#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "support/file.hpp"
#include "tests/unit/catch.hpp"
#include "tests/unit/private_table.hpp"
#include "usage/record.hpp"
#include "usage/roll_up.hpp"

namespace deft::usage {
namespace {

using namespace std::chrono_literals;

constexpr Time some_day{1'800'000'000s};

Entry entry_at(Time end, std::string name = "train", std::uint64_t gpu_us = 1000) {
    return {end - 15s, end, {::geteuid(), "ann", "lab", "", std::move(name), "GPU-0"}, {gpu_us, 2, 3, 4, 5}};
}

std::vector<Entry> entries_in(std::string_view lines) {
    std::vector<Entry> entries;
    CHECK(parse_lines(lines, [&](Entry entry) { entries.push_back(std::move(entry)); }) == 0);
    return entries;
}

Amounts sum_of(const std::vector<Entry>& entries) {
    Amounts sum;
    for (const Entry& entry : entries) {
        sum += entry.amounts;
    }
    return sum;
}

struct Record {
    Record() { std::filesystem::create_directories(scratch.dir()); }

    Amounts sum() {
        Amounts all;
        problems = read_record(dir, [&all](const Entry& entry) { all += entry.amounts; });
        return all;
    }
    [[nodiscard]] std::string file(int number) const {
        return fmt::format("{}/{}.{}{}", dir, ::geteuid(), number, file_suffix());
    }

    shm::PrivateTable scratch;
    std::string dir = std::filesystem::path(scratch.dir()) / "usage";
    RecordWriter writer{dir};
    std::vector<std::string> problems;
};

TEST_CASE("An entry is read as it was written, and any changed byte is noticed") {
    const Entry entry = entry_at(some_day, "caf\xc3\xa9 1");
    const std::string line = to_line(entry);
    CHECK(entries_in(line) == std::vector{entry});
    CHECK(entries_in("\xef\xbb\xbf" + line.substr(0, line.size() - 1) + "\r\n\r\n") == std::vector{entry});
    CHECK(entries_in(to_line(entry_at(some_day, "a\tb\n"))).at(0).subject.name == R"(a\x09b\x0a)");
    for (std::size_t place = 0; place + 1 < line.size(); ++place) {
        std::string changed = line;
        changed[place] ^= 4;
        CHECK(parse_lines(changed, [](const Entry&) { FAIL(); }) > 0);
    }
}

TEST_CASE("A roll-up keeps the totals, and the recent past in detail") {
    std::vector<Entry> entries;
    for (Time end = some_day - 24h * 400; end <= some_day; end += 2h) {
        entries.push_back(entry_at(end));
    }
    const std::vector<Entry> rolled = entries_in(roll_up(entries, some_day, 64U << 10U));
    CHECK(sum_of(rolled) == sum_of(entries));
    CHECK(rolled.size() < entries.size() / 10);
    CHECK(rolled.back() == entries.back());
    CHECK(std::ranges::all_of(rolled, [](const Entry& entry) {
        return entry.end - entry.start <= (some_day - entry.start) / 32 + 15s;
    }));
}

TEST_CASE("A roll-up that lacks room gives up the smallest names first, and always fits") {
    std::vector<Entry> entries{entry_at(some_day - 1000h, "service", 1'000'000)};
    for (int trial = 0; trial < 500; ++trial) {
        entries.push_back(entry_at(some_day - 100h + trial * 1min, fmt::format("trial-{}", trial)));
    }
    const std::string lines = roll_up(entries, some_day, 4096);
    CHECK(lines.size() <= 4096);
    CHECK(entries_in(lines).front() == entries.front());
    CHECK(sum_of(entries_in(lines)) == sum_of(entries));

    for (Entry& entry : entries) {
        entry.subject.user = entry.subject.name;
    }
    CHECK(sum_of(entries_in(roll_up(entries, some_day, 200))) == sum_of(entries));
    CHECK(roll_up(entries, some_day, 200).size() <= 200);
}

TEST_CASE_METHOD(Record, "Writers at once lose nothing, also across a roll-up") {
    const Entry entry = entry_at(now(), std::string(200, 'x'));
    writer.append(entry);
    const std::string line = to_line(entry);
    const std::size_t earlier = roll_up_at_bytes / line.size();
    for (std::ofstream out(file(0));
         std::cmp_less(static_cast<std::streamoff>(out.tellp()), earlier * line.size());) {
        out << line;
    }
    {
        std::array<std::jthread, 4> threads;
        for (std::jthread& thread : threads) {
            thread = std::jthread([&] {
                for (int count = 0; count < 100; ++count) {
                    RecordWriter(dir).append(entry);
                }
            });
        }
    }
    writer.append(entry);
    writer.append(entry);
    CHECK(sum().gpu_us == (earlier + 402) * 1000);
    CHECK(problems.empty());
    CHECK(std::filesystem::file_size(file(0)) < roll_up_at_bytes / 2);
}

TEST_CASE_METHOD(Record, "A writer passes over a locked file, and mends a torn line") {
    writer.append(entry_at(some_day));
    std::ofstream(file(0), std::ios::app) << "1\t17";
    CHECK(sum().gpu_us == 1000);
    CHECK(problems.empty());
    {
        const File stopped(::open(file(0).c_str(), O_RDONLY | O_CLOEXEC));
        REQUIRE(::flock(stopped.descriptor(), LOCK_EX) == 0);
        writer.append(entry_at(some_day));
    }
    writer.append(entry_at(some_day));
    CHECK(sum().gpu_us == 3000);
    CHECK(problems == std::vector{"left out 1 damaged line of " + file(0)});
}

TEST_CASE_METHOD(Record, "A writer finds a name although all the usual ones are taken") {
    for (int number = 0; number < 256; ++number) {
        std::filesystem::create_directories(file(number));
    }
    writer.append(entry_at(some_day));
    writer.append(entry_at(some_day));
    CHECK(sum().gpu_us == 2000);
    CHECK(problems.size() == 21);
    CHECK(std::distance(std::filesystem::directory_iterator(dir), {}) == 257);
}

}  // namespace
}  // namespace deft::usage
