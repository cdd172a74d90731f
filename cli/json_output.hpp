// What the subcommands' JSON has in common.
#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <string>

#include "cli/value_text.hpp"

namespace deft::cli {

using Json = nlohmann::ordered_json;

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
