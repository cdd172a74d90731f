#include "config/ceilings.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "config/option_table.hpp"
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

constexpr std::array<std::pair<std::string_view, Store>, 6> table{{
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
    {"DEFT_MAX_WEIGHT",
     [](const ConfigLine& line, Ceilings& ceilings) {
         return store_like("DEFT_WEIGHT", &Options::weight, line, ceilings.weight);
     }},
    {"DEFT_MAX_COMPUTE",
     [](const ConfigLine& line, Ceilings& ceilings) {
         return store_like("DEFT_COMPUTE_LIMIT", &Options::compute_limit, line, ceilings.compute);
     }},
    {"DEFT_MAX_EXCLUSIVE", store_exclusive},
}};

Store find_store(std::string_view name) {
    const auto* found = std::ranges::find(table, name, [](const auto& row) { return row.first; });
    return found != table.end() ? found->second : nullptr;
}

}  // namespace

bool is_ceiling(std::string_view name) {
    return find_store(name) != nullptr;
}

std::optional<std::string> store_ceiling(const ConfigLine& line, Ceilings& ceilings) {
    return find_store(line.name)(line, ceilings);
}

}  // namespace deft
