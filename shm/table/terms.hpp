// A member's weights, limits and pause. Part of the table's layout.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "shm/file/fields.hpp"
#include "shm/table/notices.hpp"

namespace deft::shm {

/// What `deft set` and `deft pause` can change, as bits.
struct Setting {
    static constexpr std::uint32_t priority = 1;
    static constexpr std::uint32_t mode = 2;
    static constexpr std::uint32_t spacing = 4;
    static constexpr std::uint32_t slo = 8;
    static constexpr std::uint32_t weight = 16;
    static constexpr std::uint32_t account_weight = 32;
    static constexpr std::uint32_t job_limit = 64;
    static constexpr std::uint32_t pause = 128;
    // While these are handed on, the user is the account, whatever the process joined with.
    static constexpr std::uint32_t account_limit = 256;
    static constexpr std::uint32_t user_weight = 512;

    static constexpr std::uint32_t of_shares =
        weight | account_weight | user_weight | job_limit | account_limit;
};

/// Written by the owner when joining, and then by those commands. Unlike other notices it has a seal, and
/// counts only as a whole: garbage must not pause a process.
struct Terms {
    std::uint32_t shares = 0;  ///< Whether it asks its equals to share by weight.
    std::uint32_t account_weight_thousandths = 1000;
    std::uint32_t weight_thousandths = 1000;
    std::uint32_t job_limit_ppm = 1'000'000;
    std::uint32_t account_limit_ppm = 1'000'000;
    std::uint32_t paused = 0;
    std::uint32_t releases = 0;   ///< While it is paused, its memory is to be on the host.
    std::uint32_t by_root = 0;    ///< The Settings that only root may change again.
    std::uint32_t handed_on = 0;  ///< Those that later processes of its job or user take over.
    std::uint32_t seal = 0;

    static std::uint32_t to_ppm(double fraction) {
        return static_cast<std::uint32_t>(std::lround(std::clamp(fraction, 0.0, 1.0) * parts_per_million));
    }

    // Whatever is stored, these are above zero, and a limit is at most 1.
    [[nodiscard]] double account_weight() const { return std::max(account_weight_thousandths, 1U) / 1000.0; }
    [[nodiscard]] double weight() const { return std::max(weight_thousandths, 1U) / 1000.0; }
    [[nodiscard]] double job_limit() const {
        return std::clamp(job_limit_ppm / parts_per_million, 0.01, 1.0);
    }
    [[nodiscard]] double account_limit() const {
        return std::clamp(account_limit_ppm / parts_per_million, 0.01, 1.0);
    }

    /// Whether observing would undo something that root has set.
    [[nodiscard]] bool forbid_observing() const {
        return (by_root & Setting::mode) == 0 && (by_root & (Setting::priority | Setting::of_shares)) != 0;
    }

    [[nodiscard]] Terms sealed() const;
    [[nodiscard]] bool is_sealed() const { return sealed() == *this; }
    bool operator==(const Terms&) const = default;
};

inline Terms Terms::sealed() const {
    Terms result = *this;
    result.seal = 0;
    std::uint32_t sum = 2'166'136'261;  // FNV-1a, by words.
    for (const std::uint32_t word : std::bit_cast<std::array<std::uint32_t, sizeof(Terms) / 4>>(result)) {
        sum = (sum ^ word) * 16'777'619;
    }
    result.seal = sum;
    return result;
}

}  // namespace deft::shm
