#include "config/values.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

namespace deft {
namespace {

using namespace std::string_view_literals;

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

struct Quantity {
    double number;
    std::string_view unit;
};

std::optional<Quantity> parse_quantity(std::string_view text) {
    const std::size_t unit_start = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto number = parse_all<double>(text.substr(0, unit_start));
    if (!number) {
        return std::nullopt;
    }
    return Quantity{*number, trimmed(text.substr(unit_start))};
}

}  // namespace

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

std::string_view without_comment(std::string_view value) {
    return bare_value(value.substr(0, std::min(value.find(" #"), value.find("\t#"))));
}

std::optional<std::uint32_t> parse_count(std::string_view text) {
    return parse_all<std::uint32_t>(text);
}

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
    // The micro sign and the Greek mu look alike, and keyboards give either.
    constexpr std::array units{
        std::pair{"ns"sv, 1e0},      std::pair{"us"sv, 1e3},   std::pair{"\u00b5s"sv, 1e3},
        std::pair{"\u03bcs"sv, 1e3}, std::pair{"usec"sv, 1e3}, std::pair{"ms"sv, 1e6},
        std::pair{"msec"sv, 1e6},    std::pair{"s"sv, 1e9},    std::pair{"sec"sv, 1e9},
        std::pair{"min"sv, 6e10},    std::pair{"h"sv, 36e11}};
    const auto quantity = parse_quantity(text);
    if (!quantity) {
        return std::nullopt;
    }
    const auto [number, given_unit] = *quantity;
    for (const auto& [unit, nanoseconds] : units) {
        if (given_unit == unit && number * nanoseconds < most_that_fits) {
            return std::chrono::nanoseconds{std::llround(number * nanoseconds)};
        }
    }
    return std::nullopt;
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
