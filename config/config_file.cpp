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

std::string from_utf16(std::string bytes) {
    std::string text(2 * bytes.size(), '\0');
    char* in = bytes.data();
    char* out = text.data();
    std::size_t in_left = bytes.size();
    std::size_t out_left = text.size();
    if (iconv_t converter = ::iconv_open("UTF-8", "UTF-16");
        reinterpret_cast<std::intptr_t>(converter) != -1) {
        ::iconv(converter, &in, &in_left, &out, &out_left);
        ::iconv_close(converter);
    }
    if (in_left != 0) {
        throw std::runtime_error("its UTF-16 cannot be decoded; save it as UTF-8");
    }
    text.resize(text.size() - out_left);
    return text;
}

std::string decoded(std::string bytes) {
    // PowerShell's redirection and Notepad's "Unicode" write UTF-16.
    if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
        bytes = from_utf16(std::move(bytes));
    }
    if (bytes.find('\0') != std::string::npos) {
        throw std::runtime_error("it is not plain text; save it as UTF-8");
    }
    if (bytes.ends_with('\x1a')) {  // The end-of-file mark of `copy`.
        bytes.pop_back();
    }
    return bytes;
}

std::string_view take_line(std::string_view& text) {
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(1, text.size()));
    // On any line, since files get joined.
    return bare_value(line.substr(line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0));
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
                      std::string(line.substr(equals + 1)), place,
                      fmt::format("{}: {}", place, printable(key))};
}

std::vector<ConfigLine> parse_lines(std::string_view text, const std::string& path,
                                    std::vector<std::string>& errors) {
    std::vector<ConfigLine> lines;
    for (std::size_t number = 1; !text.empty(); ++number) {
        const std::string_view line = take_line(text);
        if (line.empty() || line.starts_with('#') || line.starts_with(';')) {
            continue;
        }
        const std::string place = fmt::format("{}:{}", printable(path), number);
        if (auto parsed = parse_line(line, place)) {
            lines.push_back(std::move(*parsed));
        } else {
            errors.push_back(wrong_value(place + ": a line", "NAME=value, or a comment after #", line));
        }
    }
    return lines;
}

}  // namespace

std::vector<ConfigLine> read_config(const std::string& path, Presence presence,
                                    std::vector<std::string>& errors) {
    try {
        auto bytes = read_file(path, most_bytes);
        if (!bytes && presence == Presence::required) {
            throw std::runtime_error("there is no such file; correct DEFT_CONFIG");
        }
        return parse_lines(decoded(std::move(bytes).value_or("")), path, errors);
    } catch (const std::runtime_error& error) {
        errors.push_back(fmt::format("cannot use the settings in {}: {}", printable(path), error.what()));
        return {};
    }
}

}  // namespace deft
