#include "cli/common/value_text.hpp"

#include <fmt/format.h>

#include <array>

namespace deft::cli {
namespace {

using namespace std::chrono_literals;

std::string exact_text(std::chrono::nanoseconds time) {
    const auto count = static_cast<double>(time.count());
    if (time < 1ms) {
        return fmt::format("{}us", count / 1e3);
    }
    return time < 1s ? fmt::format("{}ms", count / 1e6) : fmt::format("{}s", count / 1e9);
}

}  // namespace

std::string_view mode_text(Mode mode) {
    constexpr std::array<std::string_view, 5> names{"auto", "gate", "sync", "observe", "off"};
    return names.at(static_cast<std::size_t>(mode));
}

std::string spacing_text(const Spacing& spacing) {
    if (spacing.kernels != 0) {
        return std::to_string(spacing.kernels);
    }
    return spacing.time != 0ns ? exact_text(spacing.time) : "auto";
}

std::string deadline_text(const Deadline& deadline) {
    if (deadline.factor > 0) {
        return fmt::format("{}x", deadline.factor);
    }
    return deadline.time != 0ns ? exact_text(deadline.time) : "none";
}

std::string milliseconds_text(std::chrono::nanoseconds time) {
    return fmt::format("{:.3f}ms", std::chrono::duration<double, std::milli>(time).count());
}

std::string duration_text(std::chrono::nanoseconds time) {
    const auto seconds = std::chrono::duration_cast<std::chrono::seconds>(time).count();
    if (seconds < 1) {
        return fmt::format("{}ms", std::chrono::duration_cast<std::chrono::milliseconds>(time).count());
    }
    if (seconds < 60) {
        return fmt::format("{:.1f}s", in_seconds(time));
    }
    if (seconds < 3600) {
        return fmt::format("{}m{:02}s", seconds / 60, seconds % 60);
    }
    return fmt::format("{}h{:02}m", seconds / 3600, seconds / 60 % 60);
}

std::string out_of_reach_text(std::string_view who, std::chrono::nanoseconds deadline,
                              std::chrono::nanoseconds latency) {
    return fmt::format("{} cannot meet its deadline of {}: a request takes {} undisturbed", who,
                       milliseconds_text(deadline), milliseconds_text(latency));
}

}  // namespace deft::cli
