#include "cli/top/terminal.hpp"

#include <langinfo.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <clocale>
#include <cstdlib>

#include "cli/common/failure.hpp"

#define NCURSES_NOMACROS
#include <curses.h>

namespace deft::cli::top {
namespace {

struct Look {
    attr_t attributes;
    short colour;
};

constexpr short usual = -1;
/// By Style.
constexpr std::array looks{Look{A_NORMAL, usual},
                           Look{A_BOLD, usual},
                           Look{A_DIM, usual},
                           Look{A_UNDERLINE, usual},
                           Look{A_UNDERLINE | A_BOLD, COLOR_CYAN},
                           Look{A_NORMAL, COLOR_GREEN},
                           Look{A_NORMAL, COLOR_YELLOW},
                           Look{A_NORMAL, COLOR_RED},
                           Look{A_NORMAL, COLOR_CYAN}};

int translate(int code) {
    constexpr std::array<std::pair<int, Key>, 14> keys{{{ERR, no_key},
                                                        {KEY_ENTER, enter},
                                                        {KEY_BACKSPACE, erase_key},
                                                        {'\b', erase_key},
                                                        {0x7f, erase_key},
                                                        {KEY_UP, up},
                                                        {KEY_DOWN, down},
                                                        {KEY_LEFT, left},
                                                        {KEY_RIGHT, right},
                                                        {KEY_PPAGE, page_up},
                                                        {KEY_NPAGE, page_down},
                                                        {KEY_HOME, home},
                                                        {KEY_END, end},
                                                        {KEY_RESIZE, resized}}};
    for (const auto& [known, key] : keys) {
        if (code == known) {
            return key;
        }
    }
    return code < 0x7f ? code : no_key;
}

}  // namespace

bool locale_has_unicode() {
    std::setlocale(LC_CTYPE, "");
    return std::string_view(nl_langinfo(CODESET)) == "UTF-8";
}

Terminal::Terminal() : unicode_(locale_has_unicode()) {
    // Containers often lack the description of a newer terminal, most of which speak xterm's language.
    for (const char* type : {static_cast<const char*>(nullptr), "xterm"}) {
        screen_ = screen_ != nullptr ? screen_ : newterm(type, stdout, stdin);
    }
    if (screen_ == nullptr) {
        throw Failure(ExitCode::failure,
                      "this terminal is not described here; install ncurses-base, or use deft top --once");
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(50);
    curs_set(0);
    const char* const no_colour = std::getenv("NO_COLOR");
    colours_ = (no_colour == nullptr || *no_colour == '\0') && has_colors() && start_color() == OK &&
               use_default_colors() == OK;
    for (std::size_t style = 0; colours_ && style < looks.size(); ++style) {
        init_pair(static_cast<short>(style + 1), looks[style].colour, usual);
    }
}

Terminal::~Terminal() {
    endwin();
    delscreen(screen_);
}

Canvas Terminal::canvas() const {
    return {static_cast<std::size_t>(COLS), unicode_};
}

std::size_t Terminal::height() {
    return static_cast<std::size_t>(LINES);
}

int Terminal::read_key(std::chrono::nanoseconds patience) {
    if (const int waiting = getch(); waiting != ERR) {
        return translate(waiting);
    }
    pollfd input{STDIN_FILENO, POLLIN, 0};
    const timespec timeout{0, patience.count()};
    ppoll(&input, 1, &timeout, nullptr);
    return (input.revents & (POLLHUP | POLLERR | POLLNVAL)) != 0 ? closed : no_key;
}

void Terminal::draw(std::size_t row, const Line& line, bool selected) const {
    if (move(static_cast<int>(row), 0) != OK) {
        return;
    }
    for (const Span& span : canvas().clip(line)) {
        const auto style = static_cast<std::size_t>(span.style);
        attr_set(selected ? A_REVERSE : looks.at(style).attributes,
                 static_cast<short>(colours_ && !selected ? style + 1 : 0), nullptr);
        addstr(span.text.c_str());
    }
}

void Terminal::begin_frame() {
    erase();
}

void Terminal::show_frame() {
    refresh();
}

}  // namespace deft::cli::top
