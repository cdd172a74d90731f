// The two forms of deft status, and the words that they share with other subcommands.
#pragma once

#include <array>
#include <chrono>
#include <string>
#include <string_view>

#include "cli/common/survey.hpp"
#include "cli/common/value_text.hpp"

namespace deft::cli {

std::string status_text(const Survey& survey);
std::string status_json(const Survey& survey);

/// "serve (PID 123)", safe for a terminal.
std::string describe(const Process& process);

/// The setting, and after `auto` what the predictor has chosen.
std::string spacing_cell(const shm::MemberInfo& member);

inline std::string_view state_name(const shm::MemberInfo& member) {
    constexpr std::array names{"idle", "active", "held", "stopped", "parked", "paused", "limited", "swapped"};
    return names.at(static_cast<std::size_t>(member.state));
}

inline std::string_view mode_name(const shm::MemberInfo& member) {
    if (member.observes) {
        return "observe";
    }
    return member.sync_mode ? "sync" : "gate";
}

inline bool never_idle(const shm::MemberInfo& member) {
    return member.active_for > std::chrono::seconds(10);
}

/// Also after its deadline was taken away, if it has missed that.
inline bool counts_misses(const shm::MemberInfo& member) {
    return member.traffic.deadline_us != 0 || member.traffic.misses != 0;
}

inline bool has_forecast(const shm::MemberInfo& member) {
    return member.forecast.launches != 0;
}

}  // namespace deft::cli
