#include "cli/status/json.hpp"
#include "cli/top/page.hpp"

namespace deft::cli::top {
namespace {

constexpr int schema_version = 1;

Json use_json(const ProcessUse& process) {
    return {{"pid", or_null(process.pid)},
            {"user", text_or_null(process.user)},
            {"name", text_or_null(process.name)},
            {"state", process.state()},
            {"gpu_share", or_null(process.share)},
            {"memory_bytes", or_null(process.memory)},
            {"context_memory_bytes", or_null(process.context_memory())},
            {"bursts_per_second", or_null(process.bursts_per_second)},
            {"status", process.under_deft ? process_json(*process.under_deft) : Json()}};
}

Json device_json(const DeviceUse& use) {
    const auto memory = use.memory();
    return {{"uuid", valid_utf8(use.uuid)},
            {"label", use.device ? Json(use.device->label()) : Json()},
            {"name", use.device ? text_or_null(use.device->name) : Json()},
            {"compute_share", or_null(use.compute)},
            {"compute_estimated", use.compute_is_defts},
            {"memory_copy_share", or_null(use.sensors.memory_copy)},
            {"memory_used_bytes", memory ? Json(used_bytes(*memory)) : Json()},
            {"memory_total_bytes", memory ? Json(memory->total) : Json()},
            {"power_watts", or_null(use.sensors.watts)},
            {"power_limit_watts", or_null(use.sensors.watt_limit)},
            {"temperature_celsius", or_null(use.sensors.celsius)},
            {"reserved_by", array_of(use.holders, valid_utf8)},
            {"accounts", array_of(use.accounts(), account_json)},
            {"processes", array_of(use.processes, use_json)}};
}

}  // namespace

std::string usage_json(const Usage& usage) {
    return json_text({{"schema_version", schema_version},
                      {"dir", valid_utf8(usage.dir.native())},
                      {"seconds", usage.seconds},
                      {"nvml_problem", text_or_null(usage.nvml_problem)},
                      {"problems", array_of(usage.problems, valid_utf8)},
                      {"queued", usage.queued},
                      {"devices", array_of(usage.devices, device_json)}});
}

}  // namespace deft::cli::top
