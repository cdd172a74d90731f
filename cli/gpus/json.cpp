#include "cli/common/json_output.hpp"
#include "cli/gpus/report.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

/// Raised when a field is removed or changes its meaning, not when one is added.
constexpr int schema_version = 1;

Json identity_json(const DeviceUser& user) {
    return {{"pid", or_null(user.pid)},
            {"uid", user.uid},
            {"user", user.user ? Json(valid_utf8(*user.user)) : Json()},
            {"name", valid_utf8(user.name)},
            {"priority", user.priority},
            {"exclusive", user.claim && user.claim->need.exclusive},
            {"with_children", user.claim && user.claim->owner.with_children}};
}

Json account_json(const policy::AccountUse& account) {
    return {{"account", valid_utf8(account.name)},
            {"quota_bytes", account.quota},
            {"used_bytes", account.charged},
            {"processes", account.processes}};
}

Json device_json(const DeviceReport& report) {
    const Device& device = report.device;
    Json holders = Json::array();
    Json others = Json::array();
    for (const DeviceUser& user : report.users) {
        Json json = identity_json(user);
        json.update(Json{{"reserved_bytes", or_null(reserved_bytes(user, device))},
                         {"lends_above", user.claim ? or_null(user.claim->lends_above) : Json()},
                         {"held_seconds", user.claim ? Json(in_seconds(user.claim->age)) : Json()},
                         {"idle_seconds", user.idle_for ? Json(in_seconds(*user.idle_for)) : Json()}});
        (user.claim ? holders : others).push_back(std::move(json));
    }
    return {{"uuid", valid_utf8(device.uuid)},
            {"name", valid_utf8(device.name)},
            {"gpu_index", device.gpu_index},
            {"gpu_uuid", valid_utf8(device.gpu_uuid)},
            {"mig_index", device.mig ? Json(device.mig->index) : Json()},
            {"state", state_name(report)},
            {"single_process", device.single_process},
            {"memory_total_bytes", device.memory ? Json(device.memory->total) : Json()},
            {"memory_free_bytes", device.memory ? Json(device.memory->free) : Json()},
            {"memory_available_bytes", or_null(policy::room_on(device, report.occupancy))},
            {"utilization_percent", or_null(device.utilization)},
            {"load", report.occupancy.load()},
            {"processes_without_deft", device.processes ? Json(report.occupancy.foreign) : Json()},
            {"unseen_user", report.occupancy.unseen},
            {"holders", std::move(holders)},
            {"other_processes", std::move(others)},
            {"quotas", array_of(report.accounts, account_json)}};
}

Json waiter_json(const DeviceUser& user) {
    const policy::Claim claim = user.claim.value_or(policy::Claim{});
    const MemorySize& memory = claim.need.memory;
    Json json = identity_json(user);
    json.update(Json{{"devices", claim.need.count},
                     {"request_bytes", memory.bytes != 0 ? Json(memory.bytes) : Json()},
                     {"request_fraction", memory.fraction != 0 ? Json(memory.fraction) : Json()},
                     {"waited_seconds", in_seconds(claim.age)},
                     {"stopped", claim.stopped}});
    return json;
}

}  // namespace

std::string gpus_json(const GpusReport& report) {
    return json_text({{"schema_version", schema_version},
                      {"devices", array_of(report.devices, device_json)},
                      {"queue", array_of(report.queue, waiter_json)}});
}

}  // namespace deft::cli
