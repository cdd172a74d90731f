#include "config/config_file.hpp"

#include <fmt/format.h>
#include <iconv.h>

#include <algorithm>
#include <stdexcept>

#include "config/option_table.hpp"
#include "config/values.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

constexpr std::size_t most_bytes = 1U << 20U;
constexpr std::string_view byte_order_mark = "\ufeff";

/// The file is UTF-8, unless it starts with UTF-16's byte-order mark, as PowerShell's redirection writes it.
std::string decoded(std::string bytes) {
    if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) {
        return bytes;
    }
    std::string text(2 * bytes.size(), '\0');
    iconv_t converter = ::iconv_open("UTF-8//IGNORE", "UTF-16");
    if (reinterpret_cast<std::intptr_t>(converter) == -1) {
        throw std::runtime_error("this system's iconv cannot read UTF-16; save the file as UTF-8");
    }
    char* in = bytes.data();
    char* out = text.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = text.size();
    ::iconv(converter, &in, &in_left, &out, &out_left);
    ::iconv_close(converter);
    text.resize(text.size() - out_left);
    return text;
}

std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    // On any line, since files get joined.
    return bare_value(line.substr(line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
}

/// With its quotes. A comment after them is dropped here, since a name keeps a # that is not.
std::string_view value_text(std::string_view text) {
    const std::string_view value = before_comment(text);
    return bare_value(value) != value ? value : trimmed(text);
}

std::optional<ConfigLine> parse_line(std::string_view line, const std::string& place) {
    const std::size_t equals = line.find('=');
    std::string_view key = bare_value(line.substr(0, equals));
    for (const std::string_view command : {"export", "set"}) {
        const std::size_t space = key.find_first_of(" \t");
        if (space != std::string_view::npos && lower_case(key.substr(0, space)) == command) {
            key = bare_value(key.substr(space));
        }
    }
    if (equals == std::string_view::npos || key.empty()) {
        return std::nullopt;
    }
    const std::size_t dot = key.find('.');
    std::string name(key.substr(0, dot));
    std::ranges::transform(name, name.begin(), [](char letter) {
        return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
    });
    return ConfigLine{name, std::string(dot != std::string_view::npos ? key.substr(dot + 1) : ""),
                      std::string(value_text(line.substr(equals + 1))), place,
                      fmt::format("{}: {}", place, printable(key))};
}

ConfigFile parse_lines(std::string_view text, const std::string& path) {
    ConfigFile file;
    for (std::size_t number = 1; !text.empty(); ++number) {
        const std::string_view line = take_line(text);
        if (line.empty() || line.starts_with('#') || line.starts_with(';')) {
            continue;
        }
        const std::string place = fmt::format("{}:{}", printable(path), number);
        if (line.find('\0') != std::string_view::npos) {
            file.errors.push_back(place + ": this line is not plain text; save the file as UTF-8");
        } else if (auto parsed = parse_line(line, place)) {
            file.lines.push_back(std::move(*parsed));
        } else {
            file.errors.push_back(wrong_value(place + ": a line", "NAME=value, or a comment after #", line));
        }
    }
    return file;
}

/// Whether a shell would make something else of the value than its text. A lone sign, as in R&D, is text.
bool has_shell_syntax(std::string_view value) {
    const auto has_any = [value](std::initializer_list<std::string_view> parts) {
        return std::ranges::any_of(parts, [value](auto part) { return value.find(part) != value.npos; });
    };
    const bool opens_quote = value.starts_with('"') || value.starts_with('\'');
    const bool quoted = opens_quote && value.find(value.front(), 1) == value.size() - 1;
    if (quoted) {
        return value.starts_with('"') && has_any({"$", "`"});
    }
    return opens_quote || value.ends_with(';') || value.ends_with('\\') ||
           has_any({"$", "`", "; ", "&&", "||", "\\ ", " DEFT_", ";DEFT_"});
}

}  // namespace

ConfigFile read_config(const std::string& path, Presence presence) {
    try {
        auto bytes = read_file(path, most_bytes);
        if (!bytes && presence == Presence::required) {
            throw std::runtime_error("there is no such file; correct DEFT_CONFIG");
        }
        return parse_lines(decoded(std::move(bytes).value_or("")), path);
    } catch (const std::runtime_error& error) {
        return {.lines = {},
                .errors = {fmt::format("cannot use the settings in {}: {}", printable(path), error.what())},
                .readable = false};
    }
}

std::optional<std::string> apply_default(const ConfigLine& line, Options& options) {
    const OptionSpec& option = *find_option(line.name);
    if (has_shell_syntax(before_comment(line.value))) {
        return wrong_value(line.source, "one plain value, since no shell reads this file", line.value);
    }
    return apply_option(option, line.source, line.value, options);
}

}  // namespace deft
