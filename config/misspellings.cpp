#include "config/misspellings.hpp"

#include <fmt/format.h>

#include "support/text.hpp"

namespace deft {
namespace {

constexpr std::string_view prefix = "deft";

/// Lower case, letters and digits only: "DEFT-Min_Share " gives "deftminshare".
std::string skeleton(std::string_view name) {
    std::string result = lower_case(name);
    std::erase_if(result, [](char c) { return (c < 'a' || c > 'z') && (c < '0' || c > '9'); });
    return result;
}

/// Whether that many insertions, deletions, changes or swaps of neighbours turn one word into the other.
bool within_edits(std::string_view a, std::string_view b, int edits) {
    while (!a.empty() && !b.empty() && a.front() == b.front()) {
        a.remove_prefix(1);
        b.remove_prefix(1);
    }
    if (a.empty() || b.empty()) {
        return a.size() + b.size() <= static_cast<std::size_t>(edits);
    }
    if (edits == 0) {
        return false;
    }
    const bool swapped = a.size() > 1 && b.size() > 1 && a[0] == b[1] && a[1] == b[0];
    return within_edits(a.substr(1), b, edits - 1) || within_edits(a, b.substr(1), edits - 1) ||
           within_edits(a.substr(1), b.substr(1), edits - 1) ||
           (swapped && within_edits(a.substr(2), b.substr(2), edits - 1));
}

bool resembles(std::string_view given, const std::string& real) {
    // Two edits would turn a short name into many honest words: DEFT_HOME is no misspelt DEFT_MODE.
    constexpr std::size_t short_name = prefix.size() + 4;
    const bool cut_short = given.size() >= short_name && real.starts_with(given);
    return cut_short || given == real + "level" ||
           within_edits(given, real, real.size() > short_name ? 2 : 1);
}

}  // namespace

const OptionSpec* misspelt_option(std::string_view name) {
    const std::string given = skeleton(name);
    if (!given.starts_with(prefix)) {
        return nullptr;
    }
    for (const OptionSpec& option : option_table()) {
        if (resembles(given, skeleton(option.variable))) {
            return &option;
        }
    }
    return nullptr;
}

std::string not_an_option(std::string_view name) {
    const OptionSpec* meant = misspelt_option(name);
    return fmt::format("\"{}\" is not an option and is ignored{}", printable(name),
                       meant != nullptr ? fmt::format("; did you mean {}?", meant->variable) : "");
}

}  // namespace deft
