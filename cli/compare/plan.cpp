#include "cli/compare/plan.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "cli/common/value_text.hpp"
#include "predictor/planner.hpp"
#include "predictor/point_spacer.hpp"
#include "support/text.hpp"

namespace deft::cli::compare {
namespace {

using namespace std::chrono_literals;

bool is_plain_word(std::string_view word) {
    return word.find_first_not_of(
               "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./:,+@%=-") ==
           std::string_view::npos;
}

/// A word that a shell reads back as `text`, and that has nothing in it for a terminal to obey.
std::string shell_word(std::string_view text) {
    if (!text.empty() && is_plain_word(text)) {
        return std::string(text);
    }
    const bool needs_escapes = printable(text) != text;
    std::string word;
    for (const char letter : text) {
        if (needs_escapes) {
            word += letter == '\\' || letter == '\'' ? "\\" : "";
        } else if (letter == '\'') {
            word += R"('\')";
        }
        word += letter;
    }
    return fmt::format("{}'{}'", needs_escapes ? "$" : "", printable(word));
}

/// The words that follow `deft run --`. Only a program with plain arguments can do without a shell.
std::string command_words(const std::string& command) {
    constexpr std::array<std::string_view, 7> of_shell{"", ".", "command", "eval", "exec", "source", "time"};
    const auto words = split(command, ' ');
    const bool plain = std::ranges::all_of(words, is_plain_word) &&
                       words.at(0).find('=') == std::string_view::npos &&
                       std::ranges::count(of_shell, words[0]) == 0;
    return plain ? command : "sh -c " + shell_word(command);
}

/// That of the last command in a list, such as "cd x && ./serve". Its script says more than its interpreter.
std::string name_of_command(std::string_view command) {
    std::string_view name = "program";
    bool starts_command = true;
    for (const std::string_view word : split(command, ' ')) {
        const bool can_name = !word.empty() && is_plain_word(word) && word != "exec" &&
                              !word.ends_with('/') && word.find('=') == std::string_view::npos;
        if (can_name && (starts_command || (word.ends_with(".py") && !name.ends_with(".py")))) {
            name = word.substr(word.rfind('/') + 1);
        }
        starts_command = word == "&&" || word.ends_with(';') || (starts_command && !can_name);
    }
    return std::string(name);
}

std::string priority_word(int priority) {
    constexpr std::array names{"0", "low", "normal", "high", "100"};
    return priority % 25 == 0 ? names.at(static_cast<std::size_t>(priority / 25)) : std::to_string(priority);
}

/// The widest that the predictor weighs and that is at most a quarter of its own choice.
Spacing closer_spacing(const Hint& hint) {
    const auto chosen = hint.spacing != 0ns ? hint.spacing : predictor::default_spacing;
    Spacing closer = predictor::candidate_spacings().front();
    for (const Spacing& candidate : predictor::candidate_spacings()) {
        closer = candidate.time <= chosen / 4 ? candidate : closer;
    }
    return closer;
}

/// Twice the latency that the predictor expects of the slowest requests, rounded up to two digits.
Deadline loose_deadline(const Hint& hint, std::chrono::nanoseconds delay) {
    const double micros = std::max(in_seconds(2 * (hint.latency + delay)) * 1e6, 100.0);
    const double unit = std::pow(10, std::floor(std::log10(micros)) - 1);
    return {std::chrono::microseconds(std::llround(std::ceil(micros / unit) * unit))};
}

/// The last of the scenarios: without the user's deadlines, or with some if there are none.
Scenario other_deadlines(const std::vector<Program>& programs, const std::vector<Hint>& hints) {
    if (std::ranges::any_of(programs, [](const Program& program) { return program.slo != Deadline{}; })) {
        return {"deft-no-deadlines", "Deft, no deadlines",
                "Priorities alone, so that Deft keeps every delay short.",
                std::vector<Choice>(programs.size())};
    }
    const auto delay = std::ranges::max(hints, {}, &Hint::p99_delay).p99_delay;
    Scenario scenario{"deft-deadlines", "Deft, loose deadlines",
                      "Deadlines that let Deft give the background more time."};
    for (std::size_t i = 0; i < programs.size(); ++i) {
        scenario.choices.push_back({{}, programs[i].urgent ? loose_deadline(hints[i], delay) : Deadline{}});
    }
    return scenario;
}

}  // namespace

void name_programs(std::vector<Program>& programs) {
    for (Program& program : programs) {
        if (program.named) {
            continue;
        }
        const std::string stem = name_of_command(program.command);
        std::string name = stem;
        for (int number = 2; std::ranges::count(programs, name, &Program::name) != 0; ++number) {
            name = fmt::format("{} ({})", stem, number);
        }
        program.name = name;
    }
}

Mode scheduled_mode(const Options& defaults) {
    return defaults.mode == Mode::off || defaults.mode == Mode::observe ? Mode::automatic : defaults.mode;
}

std::vector<std::string> run_flags(const Program& program, const Choice& choice, const Options& defaults) {
    std::vector<std::string> flags{"--priority", priority_word(program.priority)};
    const auto add = [&flags](bool needed, const char* flag, std::string_view value) {
        if (needed) {
            flags.emplace_back(flag);
            flags.emplace_back(value);
        }
    };
    add(choice.slo != Deadline{} || defaults.slo != Deadline{}, "--slo", deadline_text(choice.slo));
    add(choice.spacing != Spacing{} || defaults.spacing != Spacing{}, "--sync-every",
        spacing_text(choice.spacing));
    add(scheduled_mode(defaults) != defaults.mode, "--mode", mode_text(scheduled_mode(defaults)));
    add(program.named, "--name", program.name);
    return flags;
}

std::vector<Scenario> plan_scenarios(const std::vector<Program>& programs, const std::vector<Hint>& hints,
                                     const Options& defaults) {
    Scenario given{"deft", "Deft",
                   "Priorities, and any deadlines that you gave. Deft spaces its points itself."};
    Scenario closer{"deft-closer", "Deft, closer points",
                    "The same, but the background can be stopped about four times as often."};
    for (std::size_t i = 0; i < programs.size(); ++i) {
        given.choices.push_back({{}, programs[i].slo});
        closer.choices.push_back(
            {programs[i].urgent ? Spacing{} : closer_spacing(hints[i]), programs[i].slo});
    }
    std::vector<Scenario> scenarios{{"alone", "alone", "Each program by itself, with the others paused."},
                                    {"time-sliced", "time-sliced", "All together, as without Deft."},
                                    given,
                                    closer,
                                    other_deadlines(programs, hints)};
    for (Scenario& scenario : scenarios) {
        for (std::size_t i = 0; i < scenario.choices.size(); ++i) {
            auto flags = run_flags(programs[i], scenario.choices[i], defaults);
            std::ranges::transform(flags, flags.begin(), shell_word);
            scenario.commands.push_back(
                fmt::format("deft run {} -- {}", fmt::join(flags, " "), command_words(programs[i].command)));
        }
    }
    return scenarios;
}

}  // namespace deft::cli::compare
