// A file of the usage record, and its roll-up.
#include <fmt/format.h>

#include "support/hash.hpp"
#include "tests/fuzz/fuzzing.hpp"
#include "usage/roll_up.hpp"

void deft::fuzz::try_input(std::string_view input) {
    // Each line also comes with a right checksum, as a hostile writer would give it.
    std::string text = std::string(input) + '\n';
    for (const std::string_view line : split(input, '\n')) {
        text += fmt::format("{}\t{:08x}\n", line, stable_hash(line) >> 32U);
    }
    std::vector<usage::Entry> entries;
    usage::Amounts before;
    usage::parse_lines(text, [&](const usage::Entry& entry) {
        require_safe_line(entry.subject.name);
        require(entry.start <= entry.end, "an entry ends after its start");
        before += entry.amounts;
        entries.push_back(entry);
    });
    constexpr std::size_t room = 2048;
    const std::string lines = usage::roll_up(entries, usage::Time(std::chrono::hours(500'000)), room);
    usage::Amounts after;
    require(usage::parse_lines(lines, [&](const usage::Entry& entry) { after += entry.amounts; }) == 0,
            "a roll-up can be read");
    require(lines.size() <= room && after == before, "a roll-up fits, and keeps the totals");
}
