#include "config/own_lines.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "config/ceilings.hpp"
#include "config/option_table.hpp"
#include "config/values.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

/// None for a line that sets nothing.
std::vector<Audience> audiences_of(const ConfigLine& line) {
    const bool known =
        is_ceiling(line.name) || (find_option(line.name) != nullptr && line.name != "DEFT_CONFIG");
    return known && !bare_value(line.value).empty() ? parse_scope(line.scope) : std::vector<Audience>{};
}

}  // namespace

std::vector<OwnLine> own_lines(const std::vector<ConfigLine>& lines, OwnAccounts& own) {
    std::vector<OwnLine> found;
    for (const ConfigLine& line : lines) {
        for (Audience& audience : audiences_of(line)) {
            if (own.belongs_to(audience)) {
                found.push_back({&line, std::move(audience)});
            }
        }
    }
    std::ranges::sort(found, {},
                      [](const OwnLine& each) { return std::pair(each.audience.kind, each.line); });
    return found;
}

void warn_of_unknown_accounts(const std::vector<ConfigLine>& lines, std::vector<std::string>& warnings) {
    // A name that does not exist is the slowest to look up, and only the first few messages are shown.
    constexpr std::size_t enough = 20;
    std::set<std::pair<Audience::Kind, std::string>> seen;
    for (const ConfigLine& line : lines) {
        for (const Audience& audience : audiences_of(line)) {
            if (warnings.size() < enough && seen.emplace(audience.kind, audience.name).second &&
                !exists(audience)) {
                warnings.push_back(fmt::format(
                    "{}: there is no {} \"{}\", so its {} binds nobody; create it, or correct the name",
                    line.place, audience.kind == Audience::Kind::user ? "user" : "group",
                    printable(audience.name), line.name));
            }
        }
    }
}

}  // namespace deft
