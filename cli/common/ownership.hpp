#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <stdexcept>

#include "cli/status/format.hpp"

namespace deft::cli {

/// Throws std::runtime_error unless the caller may change these settings of the process, which are bits of
/// shm::Setting.
inline void require_ownership(const Process& process, std::uint32_t settings) {
    if (geteuid() != 0 && geteuid() != process.identity.uid) {
        throw std::runtime_error(fmt::format("{} belongs to user {}; only its owner or root may change it",
                                             describe(process), process.user_text()));
    }
    // Wide spacing would undo any of root's settings.
    const std::uint32_t concerned = (settings & shm::Setting::spacing) != 0 ? ~0U : settings;
    if (geteuid() != 0 && (process.member.terms.by_root & concerned) != 0) {
        throw std::runtime_error(fmt::format(
            "this would undo what root has set for {}, so only root may do it", describe(process)));
    }
}

}  // namespace deft::cli
