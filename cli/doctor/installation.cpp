#include <dlfcn.h>
#include <fmt/ranges.h>

#include <cstdlib>

#include "cli/common/failure.hpp"
#include "cli/common/preload.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/doctor/probe.hpp"
#include "support/subprocess.hpp"

namespace deft::cli::doctor {
namespace {

namespace fs = std::filesystem;

constexpr const char* keep_together = "keep deft and its libraries together";

/// That of this shell, which `deft run` would put right.
void check_preload_variable(const fs::path& library, Findings& findings) {
    const char* const preloads = std::getenv("LD_PRELOAD");
    for (const fs::path entry : preload_entries(preloads != nullptr ? preloads : "")) {
        std::error_code missing;
        if (entry.filename() != main_library ||
            (entry.is_absolute() && fs::equivalent(entry, library, missing))) {
            continue;
        }
        const std::string fix = fmt::format("put {} there, or use deft run", library.native());
        if (!entry.has_parent_path()) {
            findings.push_back(
                {"preload", Verdict::warning, "LD_PRELOAD leaves it to the loader to find libdeft.so", fix});
        } else if (!fs::exists(entry, missing)) {
            findings.push_back({"preload", Verdict::failed,
                                fmt::format("LD_PRELOAD names {}, which is missing", entry.native()), fix});
        } else {
            findings.push_back(
                {"preload", Verdict::warning,
                 fmt::format("LD_PRELOAD names {}, which is {}", entry.native(),
                             entry.is_absolute() ? "another copy" : "lost when a process changes its folder"),
                 fix});
        }
    }
}

template <typename Action>
bool succeeds(const Action& action) {
    try {
        action();
        return true;
    } catch (const std::runtime_error&) {
        return false;
    }
}

}  // namespace

void check_preload(Findings& findings) {
    try {
        const fs::path library = find_library(main_library);
        findings.push_back(ask_probe("preload", with_preload("", library), "build or install Deft again"));
        check_preload_variable(library, findings);
    } catch (const Failure& failure) {
        findings.push_back(finding_from("preload", Verdict::failed, failure.what(), keep_together));
    }
}

void check_report_tools(Findings& findings) {
    const std::size_t before = findings.size();
    if (!succeeds([] { find_library(report_library); })) {
        findings.push_back({"report", Verdict::warning,
                            "libdeft-report.so is missing, so deft report cannot run", keep_together});
    }
    if (dlopen("libunwind.so.8", RTLD_LAZY | RTLD_LOCAL) == nullptr) {
        findings.push_back({"report", Verdict::warning, "without libunwind, deft report slows each sync more",
                            "install libunwind8"});
    }
    if (!succeeds([] { output_of({"addr2line", "--version"}); })) {
        findings.push_back({"report", Verdict::warning,
                            "without addr2line, deft report shows addresses for functions",
                            "install binutils"});
    }
    if (findings.size() == before) {
        findings.push_back({"report", Verdict::ok, "its library, libunwind and addr2line are there"});
    }
}

}  // namespace deft::cli::doctor
