#include "config/ceilings.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "config/option_table.hpp"
#include "config/scope.hpp"
#include "config/values.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

/// Returns a message for a wrong value.
using Store = std::optional<std::string> (*)(const ConfigLine&, Ceilings&);

/// For a ceiling that takes the same values as its option.
template <typename Value>
std::optional<std::string> store_like(std::string_view variable, Value Options::*field,
                                      const ConfigLine& line, Value& target) {
    Options options;
    auto error = apply_option(*find_option(variable), line.source, line.value, options);
    if (!error) {
        target = options.*field;
    }
    return error;
}

std::optional<std::string> store_exclusive(const ConfigLine& line, Ceilings& ceilings) {
    const std::string_view value = without_comment(line.value);
    const auto count = parse_count(value);
    if (!count && lower_case(value) != "unlimited") {
        return wrong_value(line.source, "a number of devices, or unlimited", value);
    }
    ceilings.exclusive_devices = count;
    return std::nullopt;
}

constexpr std::array<std::pair<std::string_view, Store>, 4> table{{
    {"DEFT_MAX_PRIORITY",
     [](const ConfigLine& line, Ceilings& ceilings) {
         return store_like("DEFT_PRIORITY", &Options::priority, line, ceilings.priority);
     }},
    {"DEFT_MAX_MIN_SHARE",
     [](const ConfigLine& line, Ceilings& ceilings) {
         return store_like("DEFT_MIN_SHARE", &Options::min_share, line, ceilings.min_share);
     }},
    {"DEFT_MAX_MEMORY",
     [](const ConfigLine& line, Ceilings& ceilings) {
         return store_like("DEFT_MEMORY_LIMIT", &Options::memory_limit, line, ceilings.memory);
     }},
    {"DEFT_MAX_EXCLUSIVE", store_exclusive},
}};

Store find_store(std::string_view name) {
    const auto* found = std::ranges::find(table, name, [](const auto& row) { return row.first; });
    return found != table.end() ? found->second : nullptr;
}

bool sets_ceiling(const ConfigLine& line) {
    return is_ceiling(line.name) && !bare_value(line.value).empty();
}

}  // namespace

bool is_ceiling(std::string_view name) {
    return find_store(name) != nullptr;
}

void store_ceilings(const std::vector<ConfigLine>& lines, Ceilings& ceilings,
                    std::vector<std::string>& errors) {
    OwnAccounts own;
    std::vector<std::pair<Audience::Kind, const ConfigLine*>> own_lines;
    for (const ConfigLine& line : lines) {
        if (!sets_ceiling(line)) {
            continue;
        }
        const std::vector<Audience> audiences = parse_scope(line.scope);
        if (audiences.empty()) {
            errors.push_back(fmt::format("{0} is for nobody; write {1}.user.NAME or {1}.group.NAME",
                                         line.source, line.name));
        } else if (Ceilings unused; auto error = find_store(line.name)(line, unused)) {
            errors.push_back(std::move(*error));
        }
        for (const Audience& audience : audiences) {
            if (own.belongs_to(audience)) {
                own_lines.emplace_back(audience.kind, &line);
            }
        }
    }
    std::ranges::sort(own_lines);  // By kind, and then by place in the file, so the last one stored wins.
    for (const auto& [kind, line] : own_lines) {
        find_store(line->name)(*line, ceilings);
    }
}

void warn_of_unknown_accounts(const std::vector<ConfigLine>& lines, std::vector<std::string>& warnings) {
    // A name that does not exist is the slowest to look up, and only the first few messages are shown.
    constexpr std::size_t enough = 20;
    std::set<std::pair<Audience::Kind, std::string>> seen;
    for (const ConfigLine& line : lines) {
        for (const Audience& audience :
             sets_ceiling(line) ? parse_scope(line.scope) : std::vector<Audience>{}) {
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
