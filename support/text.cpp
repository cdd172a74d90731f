#include "support/text.hpp"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <optional>

namespace deft {
namespace {

constexpr std::size_t escape_size = 4;

struct Character {
    std::size_t size = 1;
    std::optional<char32_t> code;  ///< Empty for a byte that starts no valid sequence.
};

Character first_character(std::string_view text) noexcept {
    namespace utf = boost::locale::utf;
    const char* next = text.data();
    const utf::code_point code = utf::utf_traits<char>::decode(next, text.data() + text.size());
    if (code == utf::illegal || code == utf::incomplete) {
        return {};
    }
    return {static_cast<std::size_t>(next - text.data()), code};
}

bool is_printable(char32_t code) noexcept {
    const bool control = code < 0x20 || (code >= 0x7F && code <= 0x9F);
    const bool breaks_or_reorders = (code >= 0x2028 && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
    const bool byte_order_mark = code == 0xFEFF;
    return !control && !breaks_or_reorders && !byte_order_mark;
}

using Filter = bool (*)(char32_t);

std::size_t write_escaped(std::span<char> out, std::string_view text, Filter keep) noexcept {
    constexpr std::string_view digits = "0123456789abcdef";
    std::size_t used = 0;
    while (!text.empty()) {
        const auto [size, code] = first_character(text);
        const bool kept = code.has_value() && keep(*code);
        if ((kept ? size : size * escape_size) > out.size() - used) {
            break;
        }
        for (const char raw : text.substr(0, size)) {
            if (kept) {
                out[used++] = raw;
                continue;
            }
            const auto byte = static_cast<unsigned char>(raw);
            for (const char part : {'\\', 'x', digits[byte >> 4U], digits[byte & 0xFU]}) {
                out[used++] = part;
            }
        }
        text.remove_prefix(size);
    }
    return used;
}

std::string escaped(std::string_view text, Filter keep) {
    std::string result(text.size() * escape_size, '\0');
    result.resize(write_escaped(result, text, keep));
    return result;
}

}  // namespace

std::string printable(std::string_view text) {
    return escaped(text, is_printable);
}

std::size_t write_printable(std::span<char> out, std::string_view text) noexcept {
    return write_escaped(out, text, is_printable);
}

std::string valid_utf8(std::string_view text) {
    return escaped(text, [](char32_t) { return true; });
}

std::string in_quotes(std::string_view text) {
    std::string result = "\"";
    for (const char letter : printable(text)) {
        result += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
    }
    return result + '"';
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    std::vector<std::string_view> parts;
    while (!text.empty()) {
        const std::size_t end = std::min(text.find(separator), text.size());
        parts.push_back(text.substr(0, end));
        text.remove_prefix(std::min(end + 1, text.size()));
    }
    return parts;
}

std::string lower_case(std::string_view text) {
    std::string result(text);
    std::transform(result.begin(), result.end(), result.begin(), [](char letter) {
        return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    });
    return result;
}

}  // namespace deft
