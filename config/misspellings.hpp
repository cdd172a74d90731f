#pragma once

#include <string>
#include <string_view>

#include "config/option_table.hpp"

namespace deft {

/// The option that the name resembles, or null.
const OptionSpec* misspelt_option(std::string_view name);

/// A warning, which suggests that option.
std::string not_an_option(std::string_view name);

}  // namespace deft
