#include "cli/top/line.hpp"

#include <fmt/format.h>

#include "cli/common/text_table.hpp"
#include "support/text.hpp"

namespace deft::cli::top {

std::string Canvas::show(std::string_view text) const {
    std::string shown;
    for (const char letter : printable(text)) {
        const auto byte = static_cast<unsigned char>(letter);
        shown += unicode || byte < 0x80 ? std::string(1, letter) : fmt::format("\\x{:02x}", byte);
    }
    return shown;
}

std::string Canvas::cut(std::string text, std::size_t cells) const {
    if (display_width(text) <= cells) {
        return text;
    }
    while (!text.empty() && display_width(text) + 1 > cells) {
        while (text.size() > 1 && (static_cast<unsigned char>(text.back()) & 0xc0U) == 0x80) {
            text.pop_back();  // The later bytes of a character.
        }
        text.pop_back();
    }
    return cells == 0 ? text : text + (unicode ? "…" : "~");
}

Line Canvas::clip(Line line) const {
    std::size_t left = width;
    for (Span& span : line) {
        const bool fits = display_width(span.text) <= left;
        span.text = cut(std::move(span.text), left);
        left = fits ? left - display_width(span.text) : 0;
    }
    return line;
}

std::size_t width_of(const Line& line) {
    std::size_t cells = 0;
    for (const Span& span : line) {
        cells += display_width(span.text);
    }
    return cells;
}

std::string plain_text(const Line& line) {
    std::string text;
    for (const Span& span : line) {
        text += span.text;
    }
    return text.erase(text.find_last_not_of(' ') + 1);
}

}  // namespace deft::cli::top
