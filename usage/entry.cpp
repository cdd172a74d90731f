#include "usage/entry.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "support/hash.hpp"
#include "support/text.hpp"

namespace deft::usage {
namespace {

constexpr std::size_t longest_name = 200;
constexpr std::size_t longest_line = 2048;
constexpr std::uint64_t latest_time = 1ULL << 47U;  // In the year 6429, so that no difference overflows.

constexpr std::array name_fields{&Subject::user, &Subject::group, &Subject::name_space, &Subject::name,
                                 &Subject::gpu};
constexpr std::array amount_fields{&Amounts::gpu_us, &Amounts::memory_mib_ms, &Amounts::memory_unknown_ms,
                                   &Amounts::held_us, &Amounts::misses};

/// It has no tab or newline.
std::string as_field(std::string_view name) {
    std::array<char, longest_name> field{};
    return {field.data(), write_printable(field, name)};
}

std::string checksum_of(std::string_view fields) {
    return fmt::format("{:08x}", stable_hash(fields) >> 32U);
}

template <typename Number>
bool parse_number(std::string_view text, Number& number) {
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    return error == std::errc{} && stop == end;
}

std::optional<Entry> parse_line(std::string_view line) {
    const std::size_t last_tab = line.rfind('\t');
    if (line.size() > longest_line || last_tab == std::string_view::npos ||
        line.substr(last_tab + 1) != checksum_of(line.substr(0, last_tab))) {
        return std::nullopt;
    }
    const std::vector<std::string_view> fields = split(line.substr(0, last_tab), '\t');
    Entry entry;
    unsigned version = 0;
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    if (fields.size() != 4 + name_fields.size() + amount_fields.size() || !parse_number(fields[0], version) ||
        !parse_number(fields[1], start) || !parse_number(fields[2], end) ||
        !parse_number(fields[3], entry.subject.uid) || version != format_version || start > end ||
        end > latest_time) {
        return std::nullopt;
    }
    entry.start = Time(std::chrono::milliseconds(start));
    entry.end = Time(std::chrono::milliseconds(end));
    auto field = fields.begin() + 4;
    for (const auto name : name_fields) {
        entry.subject.*name = as_field(*field++);
    }
    for (const auto amount : amount_fields) {
        if (!parse_number(*field++, entry.amounts.*amount)) {
            return std::nullopt;
        }
    }
    return entry;
}

}  // namespace

Amounts& Amounts::operator+=(const Amounts& more) {
    for (const auto amount : amount_fields) {
        this->*amount += std::min(more.*amount, UINT64_MAX - this->*amount);
    }
    return *this;
}

std::string to_line(const Entry& entry) {
    std::string line = fmt::format("{}\t{}\t{}\t{}", format_version, entry.start.time_since_epoch().count(),
                                   entry.end.time_since_epoch().count(), entry.subject.uid);
    for (const auto name : name_fields) {
        line += '\t' + as_field(entry.subject.*name);
    }
    for (const auto amount : amount_fields) {
        line += '\t' + std::to_string(entry.amounts.*amount);
    }
    return fmt::format("{}\t{}\n", line, checksum_of(line));
}

std::size_t parse_lines(std::string_view text, const std::function<void(Entry)>& take) {
    std::size_t damaged = 0;
    for (std::size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
        std::string_view line = text.substr(0, end);
        text.remove_prefix(end + 1);
        // What an editor or a copy through Windows adds.
        constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
        line.remove_prefix(line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
        line.remove_suffix(line.ends_with('\r') ? 1 : 0);
        if (auto entry = parse_line(line)) {
            take(std::move(*entry));
        } else if (!line.empty()) {
            ++damaged;
        }
    }
    return damaged;
}

}  // namespace deft::usage
