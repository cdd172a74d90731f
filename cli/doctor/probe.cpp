#include "cli/doctor/probe.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>

#include "cli/common/failure.hpp"
#include "cli/common/option_flags.hpp"
#include "cli/common/preload.hpp"
#include "support/file.hpp"
#include "support/subprocess.hpp"

namespace deft::cli::doctor {
namespace {

/// Before each field of an answer. A driver may print too.
constexpr char separator = '\0';

/// It first loads the library by hand, since the loader only prints why a preload failed.
Finding probe_preload(const std::string& library) {
    constexpr const char* fix = "use a libdeft.so built for this machine, on a glibc no newer than this one";
    if (const char* preloaded = std::getenv("LD_PRELOAD"); preloaded != nullptr) {
        if (dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD) == nullptr) {
            return {"", Verdict::failed, "the loader ignores LD_PRELOAD",
                    "run without setuid bits or file capabilities"};
        }
        return {"", Verdict::ok, library};
    }
    if (dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
        return {"", Verdict::failed, dlerror(), fix};
    }
    export_variable("LD_PRELOAD", library);
    execl(own_executable().c_str(), "deft", "doctor", "--probe", "preload", library.c_str(), nullptr);
    return {"", Verdict::failed, std::strerror(errno), fix};
}

Finding probe(const std::string& name, const std::string& argument) {
    if (name == "preload") {
        return probe_preload(argument);
    }
    export_variable("DEFT_MODE", "off");  // Deft may be in /etc/ld.so.preload.
    if (name == "driver") {
        return probe_driver();
    }
    if (name == "gates") {
        return probe_gates(argument);
    }
    throw Failure(ExitCode::usage, "--probe is for deft's own use");
}

}  // namespace

Finding ask_probe(std::string_view name, const std::string& argument, std::string_view fix) {
    std::string output;
    try {
        output = output_of({own_executable(), "doctor", "--probe", std::string(name), argument});
    } catch (const SystemFault& fault) {
        return {name, Verdict::failed, fmt::format("the test did not finish: {}", fault.what()),
                std::string(fix)};
    }
    std::vector<std::string> fields;
    for (std::size_t at = output.find(separator); at != std::string::npos;
         at = output.find(separator, at + 1)) {
        fields.emplace_back(&output[at + 1]);
    }
    if (fields.size() != 4 || fields[0].size() != 1 || fields[0] < "0" || fields[0] > "3") {
        return {name, Verdict::failed, "the test crashed", std::string(fix)};
    }
    return {name, static_cast<Verdict>(fields[0][0] - '0'), fields[1], fields[2]};
}

void run_probe(const std::string& name, const std::string& argument) {
    const Finding finding = probe(name, argument);
    fmt::print("{0}{1}{0}{2}{0}{3}{0}", separator, static_cast<int>(finding.verdict), finding.detail,
               finding.fix);
    std::fflush(stdout);
    _exit(0);  // The driver's own exit could wait for a gate that did not open.
}

}  // namespace deft::cli::doctor
