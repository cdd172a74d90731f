// What a checkpoint cannot hold, told by the calls that bring it about.
#pragma once

#include <array>
#include <string_view>
#include <utility>

namespace deft::parking {

/// Why a process must stay resident, as a string literal. Null if nothing is in the way.
using Obstacle = const char*;

/// `function` is a driver function's name or symbol.
constexpr Obstacle obstacle_in(std::string_view function) {
    constexpr Obstacle managed = "it uses managed memory";
    constexpr Obstacle shared = "it shares device memory or events with another process or device";
    constexpr Obstacle graphics = "it shares memory with a graphics or video API";
    constexpr std::array<std::pair<std::string_view, Obstacle>, 20> by_prefix{{
        {"cuMemAllocManaged", managed},
        {"cuLibraryGetManaged", managed},
        {"cuIpc", shared},
        {"cuMemExport", shared},
        {"cuMemImport", shared},
        {"cuMemPoolExport", shared},
        {"cuMemPoolImport", shared},
        {"cuMemGetHandleForAddressRange", shared},
        {"cuMulticast", shared},
        {"cuLogicalEndpoint", shared},
        {"cuPointerSetAttribute", shared},  // The one sign of memory that a network card or a disk reaches.
        {"cuImportExternal", graphics},
        {"cuGraphics", graphics},
        {"cuStreamBeginCaptureToCig", graphics},
        {"cuGL", graphics},
        {"cuEGL", graphics},
        {"cuVDPAU", graphics},
        {"cuCheckpointProcessLock", "it makes checkpoints itself"},
        {"cuProfilerStart", "it is being profiled"},
        {"cuGreenCtxCreate", "it uses green contexts, which are untested with parking"},
    }};
    for (const auto& [prefix, obstacle] : by_prefix) {
        if (function.starts_with(prefix)) {
            return obstacle;
        }
    }
    return nullptr;
}

}  // namespace deft::parking
