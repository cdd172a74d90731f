#include "cli/top/process_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "cli/common/text_table.hpp"
#include "placement/explain.hpp"

namespace deft::cli::top {
namespace {

using shm::MemberInfo;
using shm::UsageNotice;
using std::chrono::microseconds;

constexpr const char* unknown = "?";
constexpr const char* not_applicable = "-";

struct Cell {
    std::string text;
    std::optional<double> rank{};  ///< The lowest comes first, and equals go by their text.
};

Cell text_cell(const std::string& text) {
    return text.empty() ? Cell{unknown} : Cell{text, 0};
}

template <typename Number>
Cell amount_cell(Number amount, std::string text) {
    return {std::move(text), -static_cast<double>(amount)};
}

template <Cell (*OfMember)(const MemberInfo&)>
Cell member_cell(const ProcessUse& process) {
    return process.under_deft ? OfMember(process.under_deft->member) : Cell{not_applicable};
}

Cell pid_cell(const ProcessUse& process) {
    if (process.pid) {
        return {std::to_string(*process.pid), *process.pid};
    }
    return {process.under_deft ? fmt::format("({})", process.under_deft->member.pid) : unknown};
}

Cell user_cell(const ProcessUse& process) {
    return text_cell(process.user);
}

Cell name_cell(const ProcessUse& process) {
    return text_cell(process.name);
}

Cell priority_cell(const MemberInfo& member) {
    return amount_cell(member.priority, std::to_string(member.priority));
}

Cell state_cell(const ProcessUse& process) {
    return text_cell(std::string(process.state()));
}

Cell share_cell(const ProcessUse& process) {
    return process.share ? amount_cell(*process.share, fmt::format("{:.0f}%", 100 * *process.share))
                         : Cell{unknown};
}

Cell size_cell(std::optional<std::uint64_t> bytes, bool applies) {
    return bytes ? amount_cell(*bytes, placement::size_text(*bytes))
                 : Cell{applies ? unknown : not_applicable};
}

Cell memory_cell(const ProcessUse& process) {
    return size_cell(process.memory, process.state() != "parked");
}

Cell context_cell(const ProcessUse& process) {
    return size_cell(process.context_memory(), process.under_deft && process.state() != "parked");
}

Cell swapped_cell(const MemberInfo& member) {
    return size_cell(member.swap ? std::optional(member.swap->swapped) : std::nullopt, false);
}

template <std::uint32_t UsageNotice::*Percentile>
Cell latency_cell(const MemberInfo& member) {
    const microseconds latency(member.usage.*Percentile);
    if (latency.count() == 0) {
        return {not_applicable};
    }
    const bool is_short = latency < std::chrono::milliseconds(100);
    return amount_cell(latency.count(), is_short ? fmt::format("{:.2f}ms", 1000 * in_seconds(latency))
                                                 : duration_text(latency));
}

Cell rate_cell(const ProcessUse& process) {
    if (const auto& rate = process.bursts_per_second) {
        return amount_cell(*rate, fmt::format("{:.0f}", *rate));
    }
    return {process.under_deft ? unknown : not_applicable};
}

Cell misses_cell(const MemberInfo& member) {
    const std::uint32_t misses = member.traffic.misses;
    return counts_misses(member) ? amount_cell(misses, std::to_string(misses)) : Cell{not_applicable};
}

Cell held_cell(const MemberInfo& member) {
    return amount_cell(member.held.count(), duration_text(member.held));
}

Cell wasted_cell(const MemberInfo& member) {
    return amount_cell(member.wasted.count(), duration_text(member.wasted));
}

Cell chosen_spacing_cell(const MemberInfo& member) {
    return member.outranked ? amount_cell(member.forecast.spacing_us, spacing_cell(member))
                            : Cell{not_applicable};
}

Cell delay_cell(const MemberInfo& member) {
    const microseconds delay(member.forecast.mean_delay_us);
    return has_forecast(member) ? amount_cell(delay.count(), milliseconds_text(delay)) : Cell{not_applicable};
}

struct TopColumn {
    std::string_view name;
    std::string_view title;
    bool numeric;
    int worth;  ///< The least goes first.
    Cell (*cell)(const ProcessUse&);
};

constexpr std::array columns{
    TopColumn{"pid", "PID", true, 15, pid_cell},
    TopColumn{"user", "USER", false, 10, user_cell},
    TopColumn{"name", "NAME", false, 16, name_cell},
    TopColumn{"priority", "PRIO", true, 12, member_cell<priority_cell>},
    TopColumn{"state", "STATE", false, 13, state_cell},
    TopColumn{"gpu", "GPU", true, 14, share_cell},
    TopColumn{"memory", "MEMORY", true, 11, memory_cell},
    TopColumn{"context", "CONTEXT", true, 1, context_cell},
    TopColumn{"swapped", "SWAPPED", true, 17, member_cell<swapped_cell>},
    TopColumn{"bursts", "BURSTS/S", true, 7, rate_cell},
    TopColumn{"p50", "P50", true, 5, member_cell<latency_cell<&UsageNotice::request_p50_us>>},
    TopColumn{"p99", "P99", true, 8, member_cell<latency_cell<&UsageNotice::request_p99_us>>},
    TopColumn{"misses", "MISSES", true, 6, member_cell<misses_cell>},
    TopColumn{"held", "HELD", true, 9, member_cell<held_cell>},
    TopColumn{"wasted", "WASTED", true, 4, member_cell<wasted_cell>},
    TopColumn{"spacing", "SPACING", true, 3, member_cell<chosen_spacing_cell>},
    TopColumn{"delay", "DELAY", true, 2, member_cell<delay_cell>}};
constexpr std::size_t user_column = 1;
constexpr std::size_t name_column = 2;
constexpr std::size_t state_column = 4;
constexpr std::size_t gap = 2;
static_assert(columns[Order{}.column].name == "priority" && columns[state_column].name == "state");

Style style_of(const ProcessUse& process, std::size_t column) {
    if (!process.under_deft) {
        return column == state_column ? Style::bad : Style::faint;
    }
    if (column != state_column) {
        return Style::plain;
    }
    constexpr std::array by_state{Style::plain, Style::good,    Style::notable, Style::bad,
                                  Style::faint, Style::notable, Style::notable, Style::notable};
    return by_state.at(static_cast<std::size_t>(process.under_deft->member.state));
}

}  // namespace

std::vector<std::string_view> column_names() {
    std::vector<std::string_view> names;
    std::ranges::transform(columns, std::back_inserter(names), &TopColumn::name);
    return names;
}

void sort_processes(std::vector<ProcessUse>& processes, Order order) {
    const auto cell = columns.at(order.column).cell;
    std::ranges::stable_sort(processes, [&](const ProcessUse& first, const ProcessUse& second) {
        const Cell a = cell(first);
        const Cell b = cell(second);
        if (!a.rank || !b.rank) {
            return a.rank && !b.rank;
        }
        const auto comparison = std::tie(a.rank, a.text) <=> std::tie(b.rank, b.text);
        return order.reversed ? std::is_gt(comparison) : std::is_lt(comparison);
    });
}

ProcessTable::ProcessTable(std::span<const DeviceUse> devices, Order order, Canvas canvas)
    : order_(order), canvas_(canvas) {
    for (const TopColumn& column : columns) {
        // The state changes all the time, and the columns behind it should not jump.
        std::size_t width =
            column.name == "state" ? std::size("outside") - 1 : std::max<std::size_t>(column.title.size(), 4);
        bool is_shown = column.name != "swapped" || widths_.size() == order.column;  // Few processes swap.
        for (const DeviceUse& device : devices) {
            for (const ProcessUse& process : device.processes) {
                const Cell cell = column.cell(process);
                width = std::max(width, display_width(canvas.show(cell.text)));
                is_shown |= cell.rank.has_value();
            }
        }
        widths_.push_back(is_shown ? width : 0);
    }
    const auto total = [&] {
        return std::accumulate(
            widths_.begin(), widths_.end(), std::size_t{0},
            [](std::size_t sum, std::size_t width) { return sum + (width != 0 ? width + gap : 0); });
    };
    // Long names give way first, and get back what is left over.
    constexpr std::size_t short_text = 12;
    const std::vector<std::size_t> wanted = widths_;
    for (const std::size_t column : {name_column, user_column}) {
        widths_[column] = std::min(widths_[column], short_text);
    }
    for (int worth = 1; worth < columns[name_column].worth && total() > canvas.width; ++worth) {
        const auto column =
            static_cast<std::size_t>(std::ranges::find(columns, worth, &TopColumn::worth) - columns.begin());
        widths_[column] = column == order.column ? widths_[column] : 0;
    }
    for (const std::size_t column : {name_column, user_column}) {
        const std::size_t spare = canvas.width - std::min(total(), canvas.width);
        widths_[column] = widths_[column] != 0 ? std::min(wanted[column], widths_[column] + spare) : 0;
    }
}

std::string ProcessTable::padded(std::size_t column, std::string text) const {
    text = canvas_.cut(std::move(text), widths_[column]);
    const std::string padding(widths_[column] - display_width(text), ' ');
    return std::string(gap, ' ') + (columns.at(column).numeric ? padding + text : text + padding);
}

Line ProcessTable::titles() const {
    Line line;
    for (std::size_t column = 0; column < columns.size(); ++column) {
        if (widths_[column] != 0) {
            line.push_back({padded(column, std::string(columns[column].title)),
                            column == order_.column ? Style::sorted_title : Style::titles});
        }
    }
    return line;
}

Line ProcessTable::row(const ProcessUse& process) const {
    Line line;
    for (std::size_t column = 0; column < columns.size(); ++column) {
        if (widths_[column] != 0) {
            line.push_back({padded(column, canvas_.show(columns[column].cell(process).text)),
                            style_of(process, column)});
        }
    }
    return line;
}

}  // namespace deft::cli::top
