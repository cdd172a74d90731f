#include "cli/doctor/finding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cli/common/json_output.hpp"
#include "cli/common/text_table.hpp"

namespace deft::cli::doctor {
namespace {

constexpr int schema_version = 1;

std::string_view name_of(Verdict verdict) {
    constexpr std::array<std::string_view, 4> names{"ok", "skipped", "warning", "failed"};
    return names.at(static_cast<std::size_t>(verdict));
}

Json finding_json(const Finding& finding) {
    return {{"check", finding.check},
            {"result", name_of(finding.verdict)},
            {"detail", valid_utf8(finding.detail)},
            {"fix", text_or_null(finding.fix)}};
}

Json setting_json(const Setting& setting) {
    return {{"variable", setting.variable},
            {"value", valid_utf8(setting.value)},
            {"source", valid_utf8(setting.source)}};
}

}  // namespace

Finding finding_from(std::string_view check, Verdict verdict, std::string_view message,
                     std::string_view usual_fix) {
    const std::size_t split = message.rfind("; ");
    return {check, verdict, std::string(message.substr(0, split)),
            std::string(split != std::string_view::npos ? message.substr(split + 2) : usual_fix)};
}

bool Examination::healthy() const {
    return std::ranges::count(findings, Verdict::failed, &Finding::verdict) == 0;
}

std::string Examination::text() const {
    std::string text;
    for (const Finding& finding : findings) {
        text += fmt::format("{:<9}{:<12}{}\n", name_of(finding.verdict), finding.check,
                            printable(finding.detail));
        if (!finding.fix.empty()) {
            text += fmt::format("{:21}Fix: {}\n", "", printable(finding.fix));
        }
    }
    constexpr std::array columns{Column{"SETTING", false}, Column{"FROM", false}, Column{"VALUE", false}};
    std::vector<Row> rows;
    rows.reserve(settings.size());
    for (const Setting& setting : settings) {
        rows.push_back({std::string(setting.variable), printable(setting.source), printable(setting.value)});
    }
    return text + '\n' + table_text(columns, std::move(rows));
}

std::string Examination::json() const {
    return json_text({{"schema_version", schema_version},
                      {"healthy", healthy()},
                      {"checks", array_of(findings, finding_json)},
                      {"settings", array_of(settings, setting_json)}});
}

}  // namespace deft::cli::doctor
