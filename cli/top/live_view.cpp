#include "cli/top/live_view.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "cli/top/page.hpp"
#include "cli/top/priority_prompt.hpp"
#include "cli/top/terminal.hpp"

namespace deft::cli::top {
namespace {

class LiveView {
public:
    LiveView(Order order, const Ceilings& ceilings) : order_(order), ceilings_(ceilings) {}

    void take(Usage usage) {
        usage_ = std::move(usage);
        for (const DeviceUse& device : usage_.devices) {
            remember(device, histories_[device.uuid]);
        }
        draw();
    }

    /// False to quit.
    bool press(int key) {
        if (key == closed || (key == 'q' && !prompt_)) {
            return false;
        }
        message_.clear();
        try {
            prompt_ ? answer_prompt(*prompt_, key) : obey(key);
        } catch (const std::runtime_error& error) {
            message_ = error.what();
        }
        draw();
        return true;
    }

private:
    [[nodiscard]] static std::size_t page_rows() { return std::max<std::size_t>(Terminal::height(), 2) - 1; }

    void answer_prompt(PriorityPrompt& prompt, int key) {
        if (key == enter) {
            const PriorityPrompt answered = std::move(prompt);
            prompt_.reset();
            message_ = answered.apply(usage_, ceilings_);
        } else if (key == escape) {
            prompt_.reset();
        } else if (key == erase_key) {
            prompt.erase();
        } else if (key >= ' ' && key <= '~') {
            prompt.type(static_cast<char>(key));
        }
    }

    void obey(int key) {
        const std::size_t columns = column_names().size();
        const auto rows = static_cast<std::ptrdiff_t>(page_rows());
        const auto all = static_cast<std::ptrdiff_t>(page_.size());
        const std::map<int, std::ptrdiff_t> moves{{up, -1},     {'k', -1},        {down, 1},
                                                  {'j', 1},     {page_up, -rows}, {page_down, rows},
                                                  {home, -all}, {end, all}};
        if (moves.contains(key)) {
            move_selection(moves.at(key));
        } else if (key == right || key == left || key == 's') {
            order_ = {(order_.column + (key == left ? columns - 1 : 1)) % columns, false};
        } else if (key == 'r') {
            order_.reversed = !order_.reversed;
        } else if (key == 'p') {
            const auto row = selected_row();
            if (!row || page_[*row].process == nullptr) {
                throw std::runtime_error("Select a process first, with the up and down keys");
            }
            prompt_.emplace(*page_[*row].process);
        }
    }

    [[nodiscard]] std::optional<std::size_t> selected_row() const {
        const auto found = std::ranges::find(page_, selected_, &PageLine::identity);
        return !selected_.empty() && found != page_.end() ? std::optional<std::size_t>(found - page_.begin())
                                                          : std::nullopt;
    }

    /// To the first line that can be selected and is at least that far away, or else to the last on the way.
    void move_selection(std::ptrdiff_t distance) {
        const auto row = selected_row();
        const std::ptrdiff_t step = distance < 0 && row ? -1 : 1;
        const std::ptrdiff_t start = static_cast<std::ptrdiff_t>(row.value_or(first_row_)) - (row ? 0 : 1);
        for (std::ptrdiff_t at = start + step; at >= 0 && at < std::ssize(page_); at += step) {
            if (const std::string& identity = page_[static_cast<std::size_t>(at)].identity;
                !identity.empty()) {
                selected_ = identity;
                if ((at - start) * step >= distance * step) {
                    return;
                }
            }
        }
    }

    void scroll_to(std::optional<std::size_t> row) {
        if (row) {
            constexpr std::size_t margin =
                2;  // For a device's meters below it, and the notes above the first.
            first_row_ = std::max(first_row_, *row + margin - std::min(*row + margin, page_rows() - 1));
            first_row_ = std::min(first_row_, *row - std::min({*row, margin, page_rows() - 1}));
        }
        first_row_ = std::min(first_row_, page_.size() - std::min(page_.size(), page_rows()));
    }

    [[nodiscard]] Line footer(Canvas canvas) const {
        if (prompt_ || !message_.empty()) {
            return {{canvas.show(prompt_ ? prompt_->text() : message_), Style::strong}};
        }
        const std::size_t below = page_.size() - std::min(page_.size(), first_row_ + page_rows());
        return {{below != 0 ? fmt::format("{} more lines  ", below) : "", Style::notable},
                {fmt::format("q quit  {} select  p priority  {} sort: {}  r reverse",
                             canvas.unicode ? "↑↓" : "up/down", canvas.unicode ? "←→" : "left/right",
                             column_names().at(order_.column)),
                 Style::faint}};
    }

    void draw() {
        const Canvas canvas = terminal_.canvas();
        sort_processes(usage_, order_);
        page_ = make_page(usage_, histories_, order_, canvas, false);
        if (page_.size() > page_rows()) {
            page_ = make_page(usage_, histories_, order_, canvas, true);
        }
        const auto selected = selected_row();
        scroll_to(selected);
        Terminal::begin_frame();
        for (std::size_t row = first_row_; row < std::min(page_.size(), first_row_ + page_rows()); ++row) {
            terminal_.draw(row - first_row_, page_[row].line, row == selected);
        }
        terminal_.draw(page_rows(), footer(canvas));
        Terminal::show_frame();
    }

    Terminal terminal_;
    Order order_;
    Ceilings ceilings_;
    Usage usage_;
    Histories histories_;
    std::vector<PageLine> page_;
    std::size_t first_row_ = 0;
    std::string selected_;  ///< A line's identity.
    std::optional<PriorityPrompt> prompt_;
    std::string message_;
};

}  // namespace

void run_live_view(Monitor& monitor, std::chrono::nanoseconds interval, Order order,
                   const Ceilings& ceilings) {
    using Clock = std::chrono::steady_clock;
    LiveView view(order, ceilings);
    for (Clock::time_point next_reading;;) {
        if (Clock::now() >= next_reading) {
            view.take(monitor.read());
            next_reading = Clock::now() + interval;
        }
        if (const int key = Terminal::read_key(monitor.sample(sample_pause));
            key != no_key && !view.press(key)) {
            return;
        }
    }
}

}  // namespace deft::cli::top
