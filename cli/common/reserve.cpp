#include "cli/common/reserve.hpp"

#include <filesystem>

#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "placement/environment.hpp"
#include "placement/placer.hpp"

namespace deft::cli {

void reserve_for_command(const Options& options, const std::string& program, bool anew) {
    const auto warn = [](const std::string& message) { complain("warning: " + message); };
    if (const auto warning = placement::needs_placement(options)) {
        warn(*warning);
    }
    if (options.gpus == 0 || options.mode == Mode::off ||
        (!anew && !placement::asks_for_more(options) && placement::join_inherited())) {
        return;
    }
    try {
        const Nvml nvml;
        // The reservation lasts beyond this object, through a descriptor that the command inherits.
        const placement::Placement placed =
            placement::place(nvml, options, {std::filesystem::path(program).filename(), true, warn});
        Options inherited = options;
        inherited.dir = std::filesystem::absolute(options.dir);
        for (const auto& [name, value] : placement::handover(
                 inherited, placed.reservation->id(), policy::plainest_list(placed.devices, placed.chosen))) {
            export_variable(name, value);
        }
    } catch (const placement::Refusal& refusal) {
        throw Failure(ExitCode::failure, refusal.what());
    } catch (const std::runtime_error& fault) {
        // A default for all logins must not stop every command on a machine with no GPU.
        if (anew || options.exclusive) {
            throw Failure(ExitCode::failure, fault.what());
        }
        warn(fmt::format("running without placement: {}", fault.what()));
        export_variable("DEFT_GPU", "off");
    }
}

}  // namespace deft::cli
