// deft metrics: the Prometheus text format, once to stdout or served over HTTP.
#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/metrics/families.hpp"
#include "cli/metrics/server.hpp"
#include "config/values.hpp"

namespace deft::cli {
namespace {

void print_metrics(Monitor& monitor, bool as_json) {
    const Usage usage = monitor.read();
    const auto families = metrics::families_of(usage);
    fmt::print("{}", as_json ? metrics::families_json(families) : metrics::exposition_text(families));
    for (const std::string& problem : usage.problems) {
        complain("warning: " + problem);
    }
}

}  // namespace

void add_metrics_command(CLI::App& app) {
    CLI::App* subcommand = app.add_subcommand("metrics", "Print or serve metrics for Prometheus");
    CLI::Option* json = subcommand->add_flag("--json")->description("Print them as JSON");
    const CLI::Option* listen =
        subcommand->add_option("--listen")
            ->description(fmt::format("Serve them at /metrics, and count busy and idle time.\nTakes a port, "
                                      "on loopback; or an address, "
                                      "such as 0.0.0.0:9747.\nDefault: {}.",
                                      metrics::Address().text()))
            ->type_name("[ADDRESS]")
            ->expected(0, 1)
            ->excludes(json);
    subcommand->callback([json, listen, flags = OptionFlags::only(*subcommand, "DEFT_DIR")] {
        Monitor monitor(flags.apply().dir);
        if (listen->count() > 0) {
            metrics::serve(monitor, metrics::Address::parse(bare_value(listen->results().back())));
        } else {
            print_metrics(monitor, json->count() > 0);
        }
    });
}

}  // namespace deft::cli
