#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "cli/help/help.hpp"
#include "config/option_table.hpp"

namespace deft::cli::help {
namespace {

std::string candidate(std::string_view word, std::string_view meaning) {
    return fmt::format("{}\t{}\n", word, meaning.substr(0, meaning.find('\n')));
}

std::string flags_of(const CLI::App& command) {
    std::string answer = "words\n";
    for (const CLI::Option* option : shown_options(command)) {
        for (const std::string& name : option->get_lnames()) {
            answer += candidate("--" + name, option->get_description());
        }
    }
    return answer;
}

/// Null unless `word` is a flag whose value is the next word.
const CLI::Option* flag_with_value(const CLI::App& command, const std::string& word) {
    const CLI::Option* flag = word.starts_with('-') ? command.get_option_no_throw(word) : nullptr;
    return flag != nullptr && flag->get_items_expected_min() > 0 ? flag : nullptr;
}

/// The words that the flag's help offers and its option accepts.
std::string values_of(const CLI::Option& flag, const std::string& prefix) {
    const std::string type = flag.get_type_name();
    if (type == "DIR" || type == "FILE" || type == "PROFILE") {
        return "files\n";
    }
    const auto table = option_table();
    const auto option = std::find_if(table.begin(), table.end(), [&](const OptionSpec& row) {
        return row.placeholder == type && flag.get_description().find(row.takes) != std::string::npos;
    });
    std::string answer = "words\n";
    Options unused;
    if (option == table.end() || option->store("any text", unused)) {
        return answer;
    }
    std::istringstream takes{std::string(option->takes)};
    for (std::string word; takes >> word;) {
        std::erase(word, ',');
        if (word.find_first_of("0123456789") == std::string::npos && option->store(word, unused)) {
            answer += candidate(prefix + word, "");
        }
    }
    return answer;
}

std::string complete_subcommand(const CLI::App& command, std::span<const std::string> words) {
    const std::string& typed = words.back();
    const CLI::Option* waiting = nullptr;
    for (std::size_t index = 0; index + 1 < words.size(); ++index) {
        const std::string& word = words[index];
        if (waiting != nullptr && word != "--") {
            waiting = nullptr;
        } else if (starts_a_command(command) && (word == "--" || !word.starts_with('-'))) {
            return fmt::format("command {}\n", words.size() - index - (word == "--" ? 1 : 0));
        } else {
            waiting = flag_with_value(command, word);
        }
    }
    if (waiting != nullptr) {
        return values_of(*waiting, "");
    }
    if (const std::size_t equals = typed.find('='); equals != std::string::npos) {
        const CLI::Option* flag = flag_with_value(command, typed.substr(0, equals));
        return flag != nullptr ? values_of(*flag, typed.substr(0, equals + 1)) : "words\n";
    }
    return starts_a_command(command) && !typed.starts_with('-') ? "command 1\n" : flags_of(command);
}

}  // namespace

std::string completions(const CLI::App& app, std::span<const std::string> words) {
    if (words.size() == 1 && words.front().starts_with('-')) {
        return flags_of(app);
    }
    std::string answer = "words\n";
    for (const CLI::App* command : subcommands(app)) {
        if (words.size() <= 1) {
            answer += candidate(command->get_name(), command->get_description());
        } else if (command->get_name() == words.front()) {
            return complete_subcommand(*command, words.subspan(1));
        }
    }
    return answer;
}

}  // namespace deft::cli::help
