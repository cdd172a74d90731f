#include "cli/common/json_output.hpp"
#include "cli/report/format.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

constexpr int schema_version = 1;

Json parts_json(const report::ByPart<double>& seconds) {
    Json parts = Json::object();
    for (const report::PartName& name : report::part_names) {
        parts[std::string(name.key)] = seconds[name.part];
    }
    return parts;
}

Json gpu_json(const report::GpuUse& use) {
    return {{"pid", use.pid},
            {"name", valid_utf8(use.process)},
            {"gpu", use.ordinal},
            {"gpu_uuid", valid_utf8(use.uuid)},
            {"gpu_name", valid_utf8(use.gpu_name)},
            {"kernels_timed", use.timed},
            {"seconds", parts_json(use.seconds)},
            {"launches", use.counts.launches},
            {"median_launch_seconds", or_null(use.launch_seconds)},
            {"copies", use.counts.copies},
            {"pageable_copies", use.counts.pageable_copies},
            {"pageable_bytes", use.counts.pageable_bytes},
            {"syncs", use.counts.syncs},
            {"allocation_calls", use.counts.allocations}};
}

Json kernel_json(const report::KernelUse& kernel) {
    return {{"name", valid_utf8(kernel.name)}, {"launches", kernel.count}, {"seconds", kernel.seconds}};
}

Json place_json(const report::CodePlace& place) {
    return {{"module", text_or_null(place.module)},
            {"address", place.address},
            {"function", text_or_null(place.function)},
            {"line", text_or_null(place.line)}};
}

Json sync_json(const report::SyncUse& sync) {
    return {{"pid", sync.pid},
            {"call", valid_utf8(sync.call)},
            {"count", sync.count},
            {"seconds", sync.seconds},
            {"stack", array_of(sync.stack, place_json)}};
}

Json opencl_json(const report::Breakdown& breakdown) {
    const auto device_json = [](const report::OpenclUse& use) {
        return Json{{"pid", use.pid},
                    {"name", valid_utf8(use.process)},
                    {"device", use.number},
                    {"device_uuid", valid_utf8(use.uuid)},
                    {"device_name", valid_utf8(use.device_name)},
                    {"enqueues", use.enqueues},
                    {"seconds", use.seconds},
                    {"longest_seconds", use.longest_seconds},
                    {"launches", use.launches},
                    {"median_launch_seconds", or_null(use.launch_seconds)},
                    {"moves", use.moves}};
    };
    const auto cause_json = [](const report::OpenclFinding& finding) {
        return Json{{"pid", finding.pid},
                    {"cause", finding.cause->key},
                    {"count", finding.count},
                    {"seconds", finding.seconds},
                    {"working_seconds", finding.working_seconds},
                    {"advice", finding.cause->advice}};
    };
    const auto enqueue_json = [](const report::SyncUse& enqueue) {
        Json json = sync_json(enqueue);
        json["device"] = or_null(enqueue.opencl_device);
        return json;
    };
    return {{"devices", array_of(breakdown.opencl_devices, device_json)},
            {"causes", array_of(breakdown.opencl_findings, cause_json)},
            {"enqueues", array_of(breakdown.enqueues, enqueue_json)}};
}

}  // namespace

std::string report_json(const RunReport& run) {
    const report::Breakdown& breakdown = run.breakdown;
    const auto slow_json = [&](const report::SlowLaunches& slow) {
        const report::GpuUse& use = breakdown.gpus.at(slow.gpu);
        return Json{{"pid", use.pid},
                    {"gpu", use.ordinal},
                    {"gpu_uuid", valid_utf8(use.uuid)},
                    {"seconds", slow.seconds},
                    {"usual_seconds", slow.usual_seconds}};
    };
    const auto& cause = run.diagnosis.cause;
    return json_text({{"schema_version", schema_version},
                      {"command", array_of(run.command, valid_utf8)},
                      {"exit_code", run.exit_code},
                      {"wall_seconds", breakdown.wall_seconds},
                      {"seconds", breakdown.gpus.empty() ? Json() : parts_json(breakdown.mean_seconds())},
                      {"cause", cause ? Json(report::name_of(*cause).key) : Json()},
                      {"advice", run.diagnosis.advice},
                      {"slow_launches", array_of(run.diagnosis.slow_launches, slow_json)},
                      {"gpus", array_of(breakdown.gpus, gpu_json)},
                      {"kernels", array_of(breakdown.kernels, kernel_json)},
                      {"syncs", array_of(breakdown.syncs, sync_json)},
                      {"opencl", breakdown.opencl_devices.empty() ? Json() : opencl_json(breakdown)}});
}

}  // namespace deft::cli
