#include <fmt/format.h>

#include <array>

#include "cli/common/text_table.hpp"
#include "cli/gpus/report.hpp"
#include "placement/explain.hpp"
#include "support/text.hpp"

namespace deft::cli {
namespace {

using namespace std::chrono_literals;
using placement::size_text;

constexpr const char* unknown = "unknown";

std::string span_text(std::chrono::nanoseconds time) {
    if (time < 2min) {
        return fmt::format("{}s", time / 1s);
    }
    return time < 2h ? fmt::format("{}min", time / 1min) : fmt::format("{}h", time / 1h);
}

Row identity_cells(std::string first, const DeviceUser& user) {
    return {std::move(first), user.pid ? std::to_string(*user.pid) : unknown,
            printable(user.user.value_or(std::to_string(user.uid))), printable(user.name),
            std::to_string(user.priority)};
}

Row device_row(const DeviceReport& report) {
    const Device& device = report.device;
    const auto room = policy::room_on(device, report.occupancy);
    std::string foreign = device.processes ? std::to_string(report.occupancy.foreign) : unknown;
    if (report.occupancy.unseen) {
        foreign = fmt::format("{}+", report.occupancy.foreign + 1);
    }
    return {device.label(),
            printable(device.name),
            std::string(state_name(report)),
            device.memory ? size_text(device.memory->total) : unknown,
            room ? size_text(*room) : unknown,
            device.utilization ? fmt::format("{}%", *device.utilization) : unknown,
            std::to_string(report.occupancy.load()),
            foreign,
            printable(device.uuid)};
}

Row user_row(const DeviceUser& user, const Device& device) {
    const auto reserved = reserved_bytes(user, device);
    Row row = identity_cells(device.label(), user);
    if (user.claim) {
        const char* const alone = user.claim->lends_above ? "exclusive (lends)" : "exclusive";
        row.insert(row.end(), {user.claim->need.exclusive ? alone : "shared", span_text(user.claim->age)});
    } else {
        row.insert(row.end(), {"-", "-"});
    }
    row.push_back(reserved ? size_text(*reserved) : "-");
    if (user.idle_for) {
        row.push_back(*user.idle_for == 0ns ? "active" : span_text(*user.idle_for));
    } else {
        row.emplace_back(unknown);
    }
    return row;
}

Row account_row(const policy::AccountUse& account, const Device& device) {
    return {device.label(), printable(account.name), std::to_string(account.processes),
            size_text(account.charged), size_text(account.quota)};
}

Row waiter_row(const DeviceUser& user, std::size_t place) {
    const policy::Claim claim = user.claim.value_or(policy::Claim{});
    Row row = identity_cells(std::to_string(place), user);
    row.push_back(span_text(claim.age));
    row.push_back(placement::need_text(claim.need) + (claim.stopped ? " (stopped, so passed over)" : ""));
    return row;
}

}  // namespace

std::string gpus_text(const GpusReport& report) {
    constexpr std::array<Column, 9> device_columns{{{"DEVICE", false},
                                                    {"MODEL", false},
                                                    {"STATE", false},
                                                    {"MEMORY", true},
                                                    {"AVAILABLE", true},
                                                    {"BUSY", true},
                                                    {"LOAD", true},
                                                    {"WITHOUT DEFT", true},
                                                    {"UUID", false}}};
    constexpr std::array<Column, 9> user_columns{{{"DEVICE", false},
                                                  {"PID", true},
                                                  {"USER", false},
                                                  {"NAME", false},
                                                  {"PRIORITY", true},
                                                  {"HOLDS", false},
                                                  {"FOR", true},
                                                  {"RESERVED", true},
                                                  {"IDLE", true}}};
    constexpr std::array<Column, 7> queue_columns{{{"PLACE", true},
                                                   {"PID", true},
                                                   {"USER", false},
                                                   {"NAME", false},
                                                   {"PRIORITY", true},
                                                   {"WAITED", true},
                                                   {"WAITS FOR", false}}};
    constexpr std::array<Column, 5> account_columns{
        {{"DEVICE", false}, {"ACCOUNT", false}, {"PROCESSES", true}, {"USED", true}, {"QUOTA", true}}};
    std::vector<Row> accounts;
    std::vector<Row> devices;
    std::vector<Row> users;
    std::vector<Row> queue;
    for (const DeviceReport& device : report.devices) {
        devices.push_back(device_row(device));
        for (const DeviceUser& user : device.users) {
            users.push_back(user_row(user, device.device));
        }
        for (const policy::AccountUse& account : device.accounts) {
            accounts.push_back(account_row(account, device.device));
        }
    }
    queue.reserve(report.queue.size());
    for (const DeviceUser& waiter : report.queue) {
        queue.push_back(waiter_row(waiter, queue.size() + 1));
    }
    return (devices.empty() ? "No GPU can be opened from here.\n"
                            : "Devices\n" + table_text(device_columns, devices)) +
           (users.empty() ? "" : "\nHolders\n" + table_text(user_columns, users)) +
           (accounts.empty() ? "" : "\nQuotas\n" + table_text(account_columns, accounts)) +
           (queue.empty() ? "" : "\nQueue\n" + table_text(queue_columns, queue));
}

}  // namespace deft::cli
