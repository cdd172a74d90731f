// PTX can recurse only if a function that is no kernel makes a call.
#include <algorithm>

#include "interpose/lean/image.hpp"

namespace deft::lean {
namespace {

bool in_word(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' ||
           c == '$' || c == '%';
}

/// Takes the next word, with its leading dot if it has one, or else skips a comment, string or character.
std::string_view take_word(std::string_view& text) {
    std::size_t length = 1;
    const auto through = [&](std::string_view end, std::size_t from) {
        length = std::min(text.find(end, from), text.size()) + end.size();
    };
    if (text.starts_with("//")) {
        through("\n", 2);
    } else if (text.starts_with("/*")) {
        through("*/", 2);
    } else if (text.starts_with('"')) {
        through("\"", 1);
    } else if (text.starts_with('.') || in_word(text.front())) {
        while (length < text.size() && in_word(text[length])) {
            ++length;
        }
    }
    const std::string_view word = text.substr(0, length);
    text.remove_prefix(word.size());
    return word;
}

}  // namespace

Risk risk_in_ptx(std::string_view ptx) {
    bool is_ptx = false;
    bool in_function = false;
    while (!ptx.empty()) {
        const std::string_view word = take_word(ptx);
        is_ptx = is_ptx || word == ".version";
        in_function = word == ".func" || (in_function && word != ".entry");
        if (word == "alloca" || (in_function && word == "call")) {
            return moves_stack;
        }
    }
    return is_ptx ? nullptr : unreadable;
}

}  // namespace deft::lean
