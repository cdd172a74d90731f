#include "interpose/parking/nvidia_smi.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/values.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace deft::parking {
namespace {

using Row = std::array<std::string, 4>;

std::vector<Row> query(const Program& nvidia_smi, const char* option) {
    std::string output;
    try {
        output = nvidia_smi.output({option, "--format=csv,noheader,nounits"});
    } catch (const SystemFault& fault) {
        throw std::runtime_error(fmt::format(
            "cannot run nvidia-smi, which tells whether there is room to restore it ({}); put it on the PATH",
            fault.what()));
    }
    std::vector<Row> rows;
    for (const std::string_view line : split(output, '\n')) {
        Row& row = rows.emplace_back();
        std::vector<std::string_view> fields = split(line, ',');
        fields.resize(row.size());
        std::ranges::transform(fields, row.begin(), bare_value);
    }
    return rows;
}

/// Empty for "[N/A]" and the like.
std::optional<std::uint64_t> bytes_in(std::string_view mib) {
    const auto count = parse_count(mib);
    return count ? std::optional(*count * mebibyte) : std::nullopt;
}

}  // namespace

std::vector<Device> look_at_memory(const Program& nvidia_smi) {
    std::vector<Device> devices;
    for (const auto& [uuid, index, total, free] :
         query(nvidia_smi, "--query-gpu=uuid,index,memory.total,memory.free")) {
        if (!uuid.starts_with("GPU-") && devices.empty()) {
            throw std::runtime_error(fmt::format("nvidia-smi fails with \"{}\"", uuid.substr(0, 200)));
        }
        Device& device = devices.emplace_back();
        device.uuid = uuid;
        device.gpu_index = parse_count(index).value_or(0);
        if (const auto all = bytes_in(total), unused = bytes_in(free); all && unused) {
            device.memory = {*all, *unused, std::nullopt};
        }
    }
    return devices;
}

std::vector<Device> look_at_memory_and_processes(const Program& nvidia_smi) {
    const std::vector<Row> processes = query(nvidia_smi, "--query-compute-apps=gpu_uuid,pid,used_memory");
    std::vector<Device> devices = look_at_memory(nvidia_smi);
    for (Device& device : devices) {
        auto& listed = device.processes.emplace();
        for (const Row& row : processes) {
            if (const auto pid = parse_count(row[1]); pid && row[0] == device.uuid) {
                listed.push_back({*pid, bytes_in(row[2])});
            }
        }
    }
    return devices;
}

}  // namespace deft::parking
