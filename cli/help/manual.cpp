#include <fmt/format.h>

#include <algorithm>

#include "cli/help/help.hpp"
#include "config/option_table.hpp"

namespace deft::cli::help {
namespace {

constexpr std::string_view opening = ".TH DEFT 1 \"\" \"deft " DEFT_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
deft \- priorities for processes that share an NVIDIA GPU
.SH SYNOPSIS
.B deft
.I SUBCOMMAND
.RI [ ARGUMENT ...]
.br
.B deft
.BR \-\-help " | " \-\-version
.SH DESCRIPTION
Deft is a library, preloaded into unmodified CUDA programs, that holds a process's GPU work back while
a more urgent process has any.
Priorities are cooperative: a process without Deft is time-sliced as before.
)";

constexpr std::string_view closing = R"(.SH EXIT STATUS
0 for success, 1 for a failure, and 2 for a wrong command line or option value.
.B run
and
.B report
give their command's status, or 126 if it cannot be executed and 127 if it is not found.
.SH EXAMPLES
.nf
deft run \-\-priority low \-\- python train.py &
deft run \-\-priority high \-\- python serve.py &
deft status
.fi
.SH SEE ALSO
The full manual is in
.I share/doc/deft
under the prefix that Deft is installed in.
)";

/// Plain text as lines of roff, none of which can be taken for a request.
std::string roff(std::string_view text) {
    std::string result = "\\&";
    for (const char letter : text) {
        switch (letter) {
            case '\\':
                result += "\\e";
                break;
            case '-':
                result += "\\-";
                break;
            case '~':
                result += "\\(ti";
                break;
            case '\n':
                result += "\n\\&";
                break;
            default:
                result += letter;
        }
    }
    return result;
}

std::string item(std::string_view name, std::string_view value, std::string_view meaning) {
    return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(name), roff(value), roff(meaning));
}

bool is_in_option_table(const CLI::Option& flag) {
    const auto table = option_table();
    return std::any_of(table.begin(), table.end(),
                       [&](const OptionSpec& row) { return row.flag == flag.get_name(); });
}

std::string describe(const CLI::App& command) {
    std::string usage = "deft " + command.get_name() + " [OPTION...]";
    std::string items;
    for (const CLI::Option* option : shown_options(command)) {
        if (option->get_positional()) {
            usage += " " + option->get_name();
        }
        if (option != command.get_help_ptr() && !(starts_a_command(command) && is_in_option_table(*option))) {
            items += item(option->get_name(), option->get_type_name(), option->get_description());
        }
    }
    std::string text = command.get_description() + ".";
    if (!command.get_footer().empty()) {
        text += "\n" + command.get_footer();
    }
    if (starts_a_command(command)) {
        usage += " [--] COMMAND...";
        text += "\nIt takes all the flags under OPTIONS.";
    }
    return fmt::format(".SS {}\n{}\n{}", roff(usage), roff(text), items);
}

}  // namespace

std::string manual(const CLI::App& app) {
    std::string page(opening);
    page += ".SH SUBCOMMANDS\n";
    for (const CLI::App* command : subcommands(app)) {
        page += describe(*command);
    }
    page +=
        ".SH OPTIONS\nEach is a flag, a variable, and a line in the file of defaults; the first of these "
        "wins.\n";
    for (const OptionSpec& option : option_table()) {
        page += item(
            fmt::format("{}, {}", option.variable, option.is_file_only() ? "in the file only:" : option.flag),
            option.placeholder,
            fmt::format("{}.\nTakes {}.\nDefault: {}.", option.meaning, option.takes, option.default_text));
    }
    return page.append(closing);
}

}  // namespace deft::cli::help
