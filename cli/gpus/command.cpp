// deft gpus: the GPUs and MIG instances, who holds them, and who waits.
#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/gpus/report.hpp"
#include "shm/reservations/ledger.hpp"
#include "shm/reservations/memory_ledger.hpp"

namespace deft::cli {
namespace {

std::vector<policy::MemoryUse> memory_uses_in(const std::string& dir) {
    try {
        return shm::read_memory_uses(dir);
    } catch (const std::runtime_error& error) {
        complain(fmt::format("warning: quotas are not shown: {}", error.what()));
        return {};
    }
}

void show_gpus(const Options& options, bool as_json) {
    placement::Snapshot snapshot(Nvml(), options.dir);
    snapshot.apply(shm::read_claims(options.dir));
    const GpusReport report = report_on(snapshot, memory_uses_in(options.dir));
    fmt::print("{}", as_json ? gpus_json(report) : gpus_text(report));
    if (!snapshot.failures.empty()) {
        complain("warning: " + snapshot.failures);
    }
}

}  // namespace

void add_gpus_command(CLI::App& app) {
    CLI::App* subcommand =
        app.add_subcommand("gpus", "Show the GPUs and MIG instances, their holders and the queue");
    CLI::Option* json = subcommand->add_flag("--json");
    json->description("Print JSON");
    subcommand->callback([json, flags = OptionFlags::only(*subcommand, "DEFT_DIR")] {
        show_gpus(flags.apply(), json->count() > 0);
    });
}

}  // namespace deft::cli
