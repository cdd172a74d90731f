// deft top: who uses each GPU, live or as one snapshot.
#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <thread>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/top/live_view.hpp"
#include "cli/top/page.hpp"
#include "cli/top/terminal.hpp"
#include "config/values.hpp"

namespace deft::cli {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

struct TopFlags {
    OptionFlags options;
    const CLI::Option* json;
    const CLI::Option* once;
    const CLI::Option* interval;
    const CLI::Option* sort;
};

std::string value_of(const CLI::Option& flag, const char* otherwise) {
    return flag.count() > 0 ? lower_case(bare_value(flag.as<std::string>())) : otherwise;
}

nanoseconds interval_from(const std::string& value) {
    const auto interval = parse_duration(value);
    if (!interval || *interval < 100ms || *interval > 1h) {
        throw Failure(ExitCode::usage,
                      wrong_value("--interval", "a time from 100ms to 1h, such as 2s", value));
    }
    return *interval;
}

top::Order order_from(const std::string& value) {
    const auto names = top::column_names();
    const auto found = std::ranges::find(names, value);
    if (found == names.end()) {
        throw Failure(ExitCode::usage,
                      wrong_value("--sort", fmt::format("one of {}", fmt::join(names, ", ")), value));
    }
    return {static_cast<std::size_t>(found - names.begin())};
}

Usage watch_for(Monitor& monitor, nanoseconds interval) {
    monitor.read();
    for (const auto end = std::chrono::steady_clock::now() + interval;
         std::chrono::steady_clock::now() < end;) {
        std::this_thread::sleep_for(monitor.sample(top::sample_pause));
    }
    return monitor.read();
}

bool has_a_screen() {
    const char* const type = std::getenv("TERM");
    return isatty(STDIN_FILENO) != 0 && isatty(STDOUT_FILENO) != 0 &&
           (type == nullptr || std::string_view(type) != "dumb");
}

std::size_t snapshot_width() {
    constexpr std::size_t unlimited = 2000;
    winsize size{};
    return ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col != 0 ? size.ws_col : unlimited;
}

void show_top(const TopFlags& flags) {
    const Options options = flags.options.apply();
    const nanoseconds interval = interval_from(value_of(*flags.interval, "1s"));
    const top::Order order = order_from(value_of(*flags.sort, "priority"));
    Monitor monitor(options.dir);
    if (flags.json->count() + flags.once->count() == 0 && has_a_screen()) {
        top::run_live_view(monitor, interval, order, options.ceilings);
        return;
    }
    Usage usage = watch_for(monitor, interval);
    top::sort_processes(usage, order);
    if (flags.json->count() > 0) {
        fmt::print("{}", top::usage_json(usage));
    } else {
        const top::Canvas canvas{snapshot_width(), top::locale_has_unicode()};
        for (const top::PageLine& each : top::make_page(usage, {}, order, canvas, false)) {
            fmt::print("{}\n", top::plain_text(canvas.clip(each.line)));
        }
    }
    if (!usage.problems.empty()) {
        throw QuietExit(static_cast<int>(ExitCode::failure));
    }
}

}  // namespace

void add_top_command(CLI::App& app) {
    CLI::App* subcommand = app.add_subcommand("top", "Show who uses each GPU, live");
    subcommand->footer(
        "Keys: up and down select, p sets a priority, left and right sort, r reverses, q quits.");
    const TopFlags flags{
        OptionFlags::only(*subcommand, "DEFT_DIR"),
        subcommand->add_flag("--json")->description("Print one snapshot as JSON"),
        subcommand->add_flag("--once")->description("Print one plain snapshot, as when piped"),
        subcommand->add_option("--interval")
            ->description("The time that a reading covers.\nDefault: 1s.")
            ->type_name("TIME"),
        subcommand->add_option("--sort")
            ->description(fmt::format("One of {}.\nDefault: priority.", fmt::join(top::column_names(), ", ")))
            ->type_name("COLUMN")};
    subcommand->callback([flags] { show_top(flags); });
}

}  // namespace deft::cli
