#include "cli/report/symbols.hpp"

#include <fmt/format.h>

#include <map>
#include <sstream>

#include "support/file.hpp"
#include "support/subprocess.hpp"

namespace deft::cli {
namespace {

void symbolise_in(const std::string& module, const std::vector<report::CodePlace*>& places) {
    std::vector<std::string> command{"addr2line", "--functions", "--demangle", "--exe=" + module};
    for (const report::CodePlace* place : places) {
        command.push_back(fmt::format("{:#x}", place->address));
    }
    std::istringstream answer(output_of(std::move(command)));
    std::string function;
    std::string line;
    for (report::CodePlace* place : places) {
        if (std::getline(answer, function) && std::getline(answer, line)) {
            place->function = function != "??" ? function : "";
            // It writes "??:0" or "file:?" for an unknown one.
            const bool known = !line.starts_with("??") && !line.ends_with(":?") && !line.ends_with(":0");
            place->line = known ? line.substr(0, line.find(" (discriminator")) : "";
        }
    }
}

}  // namespace

void symbolise(std::vector<report::SyncUse>& syncs) {
    std::map<std::string, std::vector<report::CodePlace*>> by_module;
    for (report::SyncUse& sync : syncs) {
        for (report::CodePlace& place : sync.stack) {
            if (!place.module.empty()) {
                by_module[place.module].push_back(&place);
            }
        }
    }
    try {
        for (const auto& [module, places] : by_module) {
            symbolise_in(module, places);
        }
    } catch (const SystemFault&) {
        return;  // The addresses are still worth showing.
    }
}

}  // namespace deft::cli
