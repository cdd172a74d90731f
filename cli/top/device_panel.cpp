#include "cli/top/device_panel.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "placement/explain.hpp"

namespace deft::cli::top {
namespace {

constexpr std::array meter_names{"compute", "memory", "mem copy"};
constexpr std::size_t longest_history = 400;

Levels levels_of(const DeviceUse& use) {
    std::optional<double> filled;
    if (const auto memory = use.memory(); memory && memory->total != 0) {
        filled = static_cast<double>(used_bytes(*memory)) / static_cast<double>(memory->total);
    }
    return {use.compute, filled, use.sensors.memory_copy};
}

std::size_t scaled(double level, std::size_t steps) {
    return static_cast<std::size_t>(std::lround(std::clamp(level, 0.0, 1.0) * static_cast<double>(steps)));
}

std::string repeated(std::string_view glyph, std::size_t count) {
    std::string text;
    for (std::size_t done = 0; done < count; ++done) {
        text += glyph;
    }
    return text;
}

std::string figure(const DeviceUse& use, std::size_t meter) {
    const auto level = levels_of(use).at(meter);
    const bool estimated = meter == 0 && use.compute_is_defts;
    return fmt::format("{:>5}",
                       level ? fmt::format("{}{}%", estimated ? "~" : "", scaled(*level, 100)) : "?");
}

/// The latest on the right.
Span graph(const History& history, std::size_t meter, std::size_t cells, bool unicode) {
    constexpr std::array blocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    constexpr std::array letters{"_", ".", ",", "-", "=", "+", "*", "#"};
    const std::size_t shown = std::min(cells, history.size());
    std::string text(cells - shown, ' ');
    for (std::size_t index = history.size() - shown; index < history.size(); ++index) {
        const auto level = history[index].at(meter);
        text += level ? (unicode ? blocks : letters).at(scaled(*level, blocks.size() - 1)) : " ";
    }
    return {text, Style::graph};
}

Line meter_line(const DeviceUse& use, const History& history, std::size_t meter, Canvas canvas) {
    const std::size_t bar = std::clamp<std::size_t>(canvas.width / 5, 4, 24);
    const auto level = levels_of(use).at(meter);
    const std::size_t filled = scaled(level.value_or(0), bar);
    const bool nearly_full = meter == 1 && level > 0.9;
    Line line{{fmt::format("  {:<8}{} ", meter_names.at(meter), figure(use, meter))},
              {repeated(canvas.unicode ? "━" : "|", filled), nearly_full ? Style::bad : Style::good},
              {repeated(canvas.unicode ? "─" : ".", level ? bar - filled : 0), Style::faint},
              {std::string(level ? 2 : bar + 2, ' ')}};
    const std::size_t room = canvas.width - std::min(width_of(line), canvas.width);
    line.push_back(graph(history, meter, std::min(room, longest_history), canvas.unicode));
    return line;
}

}  // namespace

void remember(const DeviceUse& use, History& history) {
    history.push_back(levels_of(use));
    if (history.size() > longest_history) {
        history.pop_front();
    }
}

Line device_heading(const DeviceUse& use, Canvas canvas) {
    if (!use.device) {
        return {{canvas.show(use.uuid), Style::strong}};
    }
    const auto number = [](std::optional<double> value) {
        return value ? fmt::format("{:.0f}", *value) : "?";
    };
    const auto memory = use.memory();
    Line line{{fmt::format("{}  {}", use.device->label(), canvas.show(use.device->name)), Style::strong},
              {memory ? fmt::format("  {} of {}", placement::size_text(used_bytes(*memory)),
                                    placement::size_text(memory->total))
                      : ""},
              {fmt::format("  {} of {} W  {} {}C{}", number(use.sensors.watts),
                           number(use.sensors.watt_limit), number(use.sensors.celsius),
                           canvas.unicode ? "°" : "", use.device->mig ? " (whole GPU)" : "")}};
    if (!use.holders.empty()) {
        line.push_back(
            {canvas.show(fmt::format("  reserved by {}", fmt::join(use.holders, ", "))), Style::notable});
    }
    return line;
}

std::vector<Line> device_meters(const DeviceUse& use, const History& history, Canvas canvas, bool compact) {
    constexpr std::array short_names{"gpu", "mem", "copy"};
    constexpr std::size_t label_cells = 12;
    const std::size_t third = std::min(canvas.width, longest_history) / meter_names.size();
    std::vector<Line> lines(compact ? 1 : 0);
    for (std::size_t meter = 0; meter < meter_names.size(); ++meter) {
        if (compact) {
            lines[0].push_back({fmt::format("  {}{} ", short_names.at(meter), figure(use, meter))});
            lines[0].push_back(graph(history, meter, third - std::min(third, label_cells), canvas.unicode));
        } else {
            lines.push_back(meter_line(use, history, meter, canvas));
        }
    }
    return lines;
}

}  // namespace deft::cli::top
