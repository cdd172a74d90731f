#include "config/ceilings.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "config/option_table.hpp"
#include "config/values.hpp"
#include "support/account.hpp"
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

/// Weakest first.
enum class Audience : std::uint8_t { all, group, user, unreadable };

struct Scope {
    Audience audience = Audience::all;
    std::string_view name;
};

Scope scope_of(std::string_view text) {
    if (text.empty()) {
        return {};
    }
    const std::size_t dot = text.find('.');
    const std::string kind = lower_case(text.substr(0, dot));
    const std::string_view name = dot != std::string_view::npos ? bare_value(text.substr(dot + 1)) : "";
    if (name.empty() || (kind != "user" && kind != "group")) {
        return {Audience::unreadable, {}};
    }
    return {kind == "user" ? Audience::user : Audience::group, name};
}

}  // namespace

bool is_ceiling(std::string_view name) {
    return find_store(name) != nullptr;
}

void store_ceilings(const std::vector<ConfigLine>& lines, Ceilings& ceilings,
                    std::vector<std::string>& errors) {
    for (const Audience audience : {Audience::all, Audience::group, Audience::user, Audience::unreadable}) {
        std::vector<std::string> own_names;  // Looked up only if a line needs them.
        for (const ConfigLine& line : lines) {
            const Store store = find_store(line.name);
            const Scope scope = scope_of(line.scope);
            if (store == nullptr || scope.audience != audience || bare_value(line.value).empty()) {
                continue;
            }
            if (audience == Audience::unreadable) {
                errors.push_back(fmt::format("{0} is for nobody; write {1}.user.NAME or {1}.group.NAME",
                                             line.source, line.name));
                continue;
            }
            if (audience != Audience::all && own_names.empty()) {
                own_names = audience == Audience::user ? own_user_names() : own_group_names();
            }
            Ceilings of_others;
            const bool own =
                audience == Audience::all || std::ranges::find(own_names, scope.name) != own_names.end();
            if (auto error = store(line, own ? ceilings : of_others)) {
                errors.push_back(std::move(*error));
            }
        }
    }
}

}  // namespace deft
