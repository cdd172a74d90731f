#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <stdexcept>

#include "cli/status/format.hpp"

namespace deft::cli {

/// Throws std::runtime_error unless the caller may change the process.
inline void require_ownership(const Process& process) {
    if (geteuid() != 0 && geteuid() != process.identity.uid) {
        throw std::runtime_error(fmt::format("{} belongs to user {}; only its owner or root may change it",
                                             describe(process), process.user_text()));
    }
}

}  // namespace deft::cli
