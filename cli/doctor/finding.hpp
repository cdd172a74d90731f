// What deft doctor finds, and its two formats.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace deft::cli::doctor {

enum class Verdict : std::uint8_t { ok, skipped, warning, failed };

struct Finding {
    std::string_view check;
    Verdict verdict = Verdict::ok;
    std::string detail;
    std::string fix{};  ///< For each warning and failure.
};

/// From one of Deft's messages, which give the cause, a semicolon, and the fix.
Finding finding_from(std::string_view check, Verdict verdict, std::string_view message,
                     std::string_view usual_fix);

struct Setting {
    std::string_view variable;
    std::string value;
    std::string source;  ///< "flag", "environment", a file's line, or "default".
};

struct Examination {
    std::vector<Finding> findings;
    std::vector<Setting> settings;

    [[nodiscard]] bool healthy() const;
    [[nodiscard]] std::string text() const;
    [[nodiscard]] std::string json() const;
};

}  // namespace deft::cli::doctor
