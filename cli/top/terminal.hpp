// The terminal, through ncurses, whose macros stay out of the rest.
#pragma once

#include <chrono>
#include <cstdint>

#include "cli/top/line.hpp"

struct screen;

namespace deft::cli::top {

/// A character, or one of these.
enum Key : std::int16_t {
    no_key = -1,
    enter = '\n',
    escape = 27,
    erase_key = 256,
    up,
    down,
    left,
    right,
    page_up,
    page_down,
    home,
    end,
    resized,
    closed
};

/// Whether the locale's characters are UTF-8.
bool locale_has_unicode();

/// Takes over the screen until it is destroyed.
class Terminal {
public:
    /// Throws Failure.
    Terminal();
    ~Terminal();
    Terminal(const Terminal&) = delete;
    Terminal& operator=(const Terminal&) = delete;

    [[nodiscard]] Canvas canvas() const;
    [[nodiscard]] static std::size_t height();

    /// Waits for at most `patience`, which is under a second.
    static int read_key(std::chrono::nanoseconds patience);

    static void begin_frame();
    void draw(std::size_t row, const Line& line, bool selected = false) const;
    static void show_frame();

private:
    screen* screen_ = nullptr;
    bool unicode_;
    bool colours_ = false;
};

}  // namespace deft::cli::top
