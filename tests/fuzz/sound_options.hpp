// What load_options() promises, whatever it has read.
#pragma once

#include "config/options.hpp"
#include "tests/fuzz/fuzzing.hpp"

namespace deft::fuzz {

inline void require_sound(const LoadedOptions& loaded) {
    using namespace std::chrono_literals;
    const Options& options = loaded.options;
    const auto within = [](auto value, auto least, auto most) { return value >= least && value <= most; };
    const Ceilings& ceilings = options.ceilings;
    require(within(ceilings.priority, 0, 100) && within(ceilings.min_share, 0, 1), "ceilings are in range");
    require(within(options.priority, 0, ceilings.priority), "the priority is within its ceiling");
    require(within(options.min_share, 0, ceilings.min_share), "the minimum share is within its ceiling");
    require(options.spacing.kernels <= 1'000'000 && within(options.spacing.time, 0s, 60s),
            "the spacing is in range");
    require(within(options.slo.time, 0s, Deadline::longest) &&
                (options.slo.factor == 0 || within(options.slo.factor, 1, Deadline::largest_factor)),
            "the deadline is in range");
    require(options.gpus <= 64 && options.gpu_wait >= 0s, "placement is in range");
    require(options.park_after == 0s || options.park_after >= 100ms, "the time to park is in range");
    for (const MemorySize& size : {options.memory_request, options.memory_limit, ceilings.memory}) {
        require(within(size.fraction, 0, 1) && (size.bytes == 0 || size.fraction == 0), "a size is in range");
    }
    require(!options.dir.empty(), "there is a folder for the table");
    for (const auto* messages : {&loaded.errors, &loaded.config_errors, &loaded.warnings}) {
        for (const std::string& message : *messages) {
            require_safe_line(message);
        }
    }
}

}  // namespace deft::fuzz
