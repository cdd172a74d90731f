#include "config/values.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "support/text.hpp"

namespace deft {
namespace {

using namespace std::string_view_literals;

template <typename Number>
std::optional<Number> parse_all(std::string_view text) {
    Number number{};
    const char* const end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, number);
    if (error != std::errc{} || stop != end) {
        return std::nullopt;
    }
    return number;
}

constexpr double most_that_fits = 9e18;
constexpr std::string_view number_signs = "0123456789.";

struct Quantity {
    double number;
    std::string_view unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
    const std::size_t unit_start = std::min(text.find_first_not_of(number_signs), text.size());
    const auto number = parse_all<double>(text.substr(0, unit_start));
    if (!number) {
        return std::nullopt;
    }
    return Quantity{*number, trimmed(text.substr(unit_start))};
}

std::optional<double> nanoseconds_in(std::string_view unit) {
    // The micro sign and the Greek mu look alike, and keyboards give either.
    constexpr std::array units{
        std::pair{"ns nsec nanosecond nanoseconds"sv, 1e0},
        std::pair{"us \u00b5s \u03bcs usec usecs microsecond microseconds"sv, 1e3},
        std::pair{"ms msec msecs millisecond milliseconds"sv, 1e6},
        std::pair{"s sec secs second seconds"sv, 1e9},
        std::pair{"m min mins minute minutes"sv, 60e9},
        std::pair{"h hr hrs hour hours"sv, 3600e9},
        std::pair{"d day days"sv, 24 * 3600e9},
        std::pair{"w week weeks"sv, 7 * 24 * 3600e9},
    };
    for (const auto& [spellings, nanoseconds] : units) {
        if (std::ranges::count(split(spellings, ' '), unit) != 0) {
            return nanoseconds;
        }
    }
    return std::nullopt;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
    // The last two are the no-break spaces that come with text copied from a page.
    constexpr std::array spaces{" "sv, "\t"sv, "\r"sv, "\n"sv, "\u00a0"sv, "\u202f"sv};
    std::size_t size_before = 0;
    do {
        size_before = text.size();
        for (const std::string_view space : spaces) {
            if (text.starts_with(space)) {
                text.remove_prefix(space.size());
            }
            if (text.ends_with(space)) {
                text.remove_suffix(space.size());
            }
        }
    } while (text.size() != size_before);
    return text;
}

std::string_view bare_value(std::string_view value) {
    constexpr std::array quotes{std::pair{R"(")"sv, R"(")"sv}, std::pair{"'"sv, "'"sv},
                                std::pair{"\u201c"sv, "\u201d"sv}, std::pair{"\u2018"sv, "\u2019"sv}};
    value = trimmed(value);
    for (const auto& [open, close] : quotes) {
        const std::size_t both = open.size() + close.size();
        if (value.size() >= both && value.starts_with(open) && value.ends_with(close)) {
            return trimmed(value.substr(open.size(), value.size() - both));
        }
    }
    return value;
}

std::string_view before_comment(std::string_view value) {
    const std::size_t start = std::min(value.find_first_not_of(" \t"), value.size());
    const std::string_view rest = value.substr(start);
    const bool quoted = rest.starts_with('"') || rest.starts_with('\'');
    const std::size_t from = quoted ? value.find(rest.front(), start + 1) : 0;
    return trimmed(value.substr(0, std::min(value.find(" #", from), value.find("\t#", from))));
}

std::string_view without_comment(std::string_view value) {
    return bare_value(before_comment(value));
}

std::optional<std::uint32_t> parse_count(std::string_view text) {
    return parse_all<std::uint32_t>(text);
}

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
    double total = 0;
    double last_unit = most_that_fits;
    do {
        const std::size_t end =
            std::min(text.find_first_of(number_signs, text.find_first_not_of(number_signs)), text.size());
        const auto part = parse_quantity(text.substr(0, end));
        const auto unit = part ? nanoseconds_in(part->unit) : std::nullopt;
        if (!part || !unit || *unit >= last_unit) {
            return std::nullopt;
        }
        total += part->number * *unit;
        last_unit = *unit;
        text.remove_prefix(end);
    } while (!text.empty());
    return total < most_that_fits ? std::optional(std::chrono::nanoseconds{std::llround(total)})
                                  : std::nullopt;
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
    const auto quantity = parse_quantity(text);
    if (!quantity || quantity->unit.empty()) {
        return std::nullopt;
    }
    const std::size_t place = "kmgt"sv.find(quantity->unit.front());
    const std::string_view rest = quantity->unit.substr(1);
    if (place == std::string_view::npos || (!rest.empty() && rest != "i" && rest != "ib" && rest != "b")) {
        return std::nullopt;
    }
    const double bytes = quantity->number * std::pow(rest == "b" ? 1000 : 1024, place + 1);
    return bytes < most_that_fits ? std::optional(static_cast<std::uint64_t>(bytes)) : std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
    const auto quantity = parse_quantity(text);
    return quantity && quantity->unit.empty() ? std::optional(quantity->number) : std::nullopt;
}

std::optional<double> parse_factor(std::string_view text) {
    const auto quantity = parse_quantity(text);
    if (quantity && (quantity->unit == "x" || quantity->unit == "\u00d7")) {
        return quantity->number;
    }
    return std::nullopt;
}

std::optional<double> parse_rate(std::string_view text) {
    constexpr std::array units{""sv, "hz"sv, "fps"sv, "/s"sv};
    const auto quantity = parse_quantity(text);
    if (quantity && std::find(units.begin(), units.end(), quantity->unit) != units.end()) {
        return quantity->number;
    }
    return std::nullopt;
}

std::optional<double> parse_percentage(std::string_view text) {
    const auto quantity = parse_quantity(text);
    if (quantity && (quantity->unit == "%" || (quantity->unit.empty() && quantity->number == 0))) {
        return quantity->number / 100;
    }
    return std::nullopt;
}

}  // namespace deft
