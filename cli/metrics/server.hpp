#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cli/common/monitor/monitor.hpp"

namespace deft::cli::metrics {

struct Address {
    std::string host = "127.0.0.1";
    std::uint16_t port = 9747;

    /// "", "9747", ":9747", "0.0.0.0", "0.0.0.0:9747" or "[::]:9747". Throws Failure.
    static Address parse(std::string_view text);

    [[nodiscard]] std::string text() const;
};

/// Answers GET /metrics until SIGINT or SIGTERM. Throws Failure.
void serve(Monitor& monitor, Address address);

}  // namespace deft::cli::metrics
