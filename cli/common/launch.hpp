// Starting a command under Deft, for `deft run` and `deft report`. Failures throw Failure.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/options.hpp"

namespace deft::cli {

/// The one flag before a command that takes a value and is no option's.
inline constexpr std::string_view output_flag = "--output";

/// If `arguments` begin with `subcommand`, removes the command that follows its flags, and returns it. CLI11
/// would give meanings of its own to such arguments as "[a,b]", "++" and "status".
std::vector<std::string> take_command(std::string_view subcommand, std::vector<std::string>& arguments);

/// Puts the library of that name, and the options' paths, into the environment.
void preload(std::string_view library_name, const Options& options);

/// With the exit code that a shell gives for that errno value.
[[noreturn]] void fail_to_run(const std::string& program, int error);

}  // namespace deft::cli
