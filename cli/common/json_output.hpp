// What the subcommands' JSON has in common.
#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "cli/common/value_text.hpp"
#include "support/text.hpp"

namespace deft::cli {

using Json = nlohmann::ordered_json;

template <typename Value>
Json or_null(const std::optional<Value>& value) {
    return value ? Json(*value) : Json();
}

inline Json text_or_null(const std::string& text) {
    return text.empty() ? Json() : Json(valid_utf8(text));
}

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
    Json array = Json::array();
    for (const auto& item : items) {
        array.push_back(convert(item));
    }
    return array;
}

/// Null for zero.
inline Json seconds_or_null(std::chrono::nanoseconds time) {
    return time.count() != 0 ? Json(in_seconds(time)) : Json();
}

/// The start of an object that describes a spacing's effects.
inline Json spacing_json(const Spacing& spacing) {
    return {{"spacing_kernels", spacing.kernels != 0 ? Json(spacing.kernels) : Json()},
            {"spacing_seconds", seconds_or_null(spacing.time)}};
}

/// ASCII only, so that the C1 controls in a name cannot reach a terminal either.
inline std::string json_text(const Json& json) {
    return json.dump(2, ' ', /*ensure_ascii=*/true) + '\n';
}

}  // namespace deft::cli
