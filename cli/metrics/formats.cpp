#include <fmt/format.h>

#include "cli/common/json_output.hpp"
#include "cli/metrics/families.hpp"

namespace deft::cli::metrics {
namespace {

constexpr int schema_version = 1;

Json series_json(const Series& series) {
    Json labels = Json::object();
    for (const auto& [name, value] : series.labels) {
        labels[std::string(name)] = valid_utf8(value);
    }
    Json json{{"labels", labels}, {"value", series.value}};
    if (!series.suffix.empty()) {
        json["suffix"] = series.suffix;
    }
    return json;
}

Json family_json(const Family& family) {
    return {{"name", family.name},
            {"type", family.type()},
            {"help", family.help},
            {"series", array_of(family.series, series_json)}};
}

}  // namespace

std::string exposition_text(const std::vector<Family>& families) {
    std::string text;
    for (const Family& family : families) {
        text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", family.name, family.help, family.type());
        for (const Series& series : family.series) {
            std::string labels;
            for (const auto& [name, value] : series.labels) {
                labels += fmt::format("{}{}={}", labels.empty() ? '{' : ',', name, in_quotes(value));
            }
            text += fmt::format("{}{}{}{} {}\n", family.name, series.suffix, labels,
                                labels.empty() ? "" : "}", series.value);
        }
    }
    return text;
}

std::string families_json(const std::vector<Family>& families) {
    return json_text({{"schema_version", schema_version}, {"metrics", array_of(families, family_json)}});
}

}  // namespace deft::cli::metrics
