// A line of the screen, apart from the terminal that shows it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace deft::cli::top {

enum class Style : std::uint8_t { plain, strong, faint, titles, sorted_title, good, notable, bad, graph };

struct Span {
    std::string text;  ///< Safe for a terminal.
    Style style = Style::plain;
};

using Line = std::vector<Span>;

struct Canvas {
    std::size_t width = 80;
    bool unicode = false;

    /// A user's text, made safe, in the characters that the terminal has.
    [[nodiscard]] std::string show(std::string_view text) const;

    /// Cut to at most `cells`, with a mark at the end if anything is missing.
    [[nodiscard]] std::string cut(std::string text, std::size_t cells) const;

    [[nodiscard]] Line clip(Line line) const;
};

std::size_t width_of(const Line& line);

/// Without styles or trailing spaces.
std::string plain_text(const Line& line);

}  // namespace deft::cli::top
