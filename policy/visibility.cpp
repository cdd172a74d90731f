#include "policy/visibility.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>
#include <set>
#include <stdexcept>

#include "support/text.hpp"

namespace deft::policy {
namespace {

std::vector<std::string> entries_of(std::string_view list) {
    std::vector<std::string> entries;
    for (std::size_t start = 0; start <= list.size();) {
        const std::size_t end = std::min(list.find(',', start), list.size());
        std::string_view entry = list.substr(start, end - start);
        entry.remove_prefix(std::min(entry.find_first_not_of(" \t"), entry.size()));
        entries.push_back(lower_case(entry.substr(0, entry.find_last_not_of(" \t\r\n") + 1)));
        start = end + 1;
    }
    return entries;
}

/// As strtoul reads it: "+1" and "1gpu2" are 1.
std::optional<std::uint32_t> index_in(std::string_view entry) {
    entry.remove_prefix(entry.starts_with('+') ? 1 : 0);
    std::uint32_t index = 0;
    const bool read = std::from_chars(entry.data(), entry.data() + entry.size(), index).ec == std::errc{};
    return read ? std::optional(index) : std::nullopt;
}

/// The UUID of the GPU or instance through which `entry` names the device, if it does.
std::optional<std::string> named_as(const Device& device, const std::string& entry) {
    if (const auto index = index_in(entry)) {
        return device.gpu_ordinal == *index ? std::optional(device.gpu_uuid) : std::nullopt;
    }
    if (entry.starts_with("gpu-") && lower_case(device.gpu_uuid).starts_with(entry)) {
        return device.gpu_uuid;
    }
    if (!entry.starts_with("mig-") || !device.mig) {
        return std::nullopt;
    }
    const MigInstance& mig = *device.mig;
    const bool by_ids = mig.gpu_instance && mig.compute_instance &&  // The spelling before R470.
                        entry == fmt::format("mig-{}/{}/{}", lower_case(device.gpu_uuid), *mig.gpu_instance,
                                             *mig.compute_instance);
    return by_ids || lower_case(device.uuid).starts_with(entry) ? std::optional(device.uuid) : std::nullopt;
}

/// Empty for an entry that is wrong or ambiguous.
Selection named_by(std::span<const Device> devices, const std::string& entry) {
    Selection found;
    std::set<std::string> names;
    for (std::size_t i = 0; i < devices.size(); ++i) {
        if (const auto name = named_as(devices[i], entry)) {
            names.insert(*name);
            found.push_back(i);
        }
    }
    return names.size() == 1 ? found : Selection{};
}

Selection listed_devices(std::span<const Device> devices, const std::string& list, bool pci_order) {
    Selection listed;
    bool has_index = false;
    for (const std::string& entry : entries_of(list)) {
        const Selection named = named_by(devices, entry);
        if (named.empty()) {
            break;
        }
        if (std::find_first_of(listed.begin(), listed.end(), named.begin(), named.end()) != listed.end()) {
            return {};  // CUDA refuses a list that repeats a device.
        }
        listed.insert(listed.end(), named.begin(), named.end());
        has_index = has_index || index_in(entry);
    }
    const bool one_model = std::all_of(devices.begin(), devices.end(), [&](const Device& device) {
        return device.gpu_name == devices.front().gpu_name;
    });
    if (has_index && !pci_order && !one_model && listed.size() < devices.size()) {
        throw std::runtime_error(
            "CUDA numbers GPUs of different models in an order of its own, so the indices in "
            "CUDA_VISIBLE_DEVICES are ambiguous; set CUDA_DEVICE_ORDER=PCI_BUS_ID, or list UUIDs");
    }
    return listed;
}

/// A framework takes the listed indices up to the first that NVML's count leaves out.
Renumbering renumber_indices(std::span<const Device> devices, std::span<const std::string> entries,
                             const Selection& chosen) {
    Renumbering result;
    for (std::size_t i = 0; i < entries.size() && i <= chosen.size(); ++i) {
        const auto index = index_in(entries[i]);
        if (!index || *index > devices.back().gpu_index) {
            break;
        }
        if (i == chosen.size()) {
            result.exact = *index >= result.gpus.size();
            break;
        }
        while (result.gpus.size() <= *index) {
            result.gpus.push_back(static_cast<std::uint32_t>(result.gpus.size()));
        }
        result.gpus[*index] = devices[chosen[i]].gpu_index;
    }
    return result;
}

}  // namespace

Selection visible_devices(std::span<const Device> devices, const Visibility& visibility) {
    Selection visible(devices.size());
    std::iota(visible.begin(), visible.end(), 0);
    if (visibility.list) {
        visible = listed_devices(devices, *visibility.list, visibility.pci_order);
    }
    std::erase_if(visible, [&](std::size_t i) { return !devices[i].usable; });
    return visible;
}

std::string uuid_list(std::span<const Device> devices, const Selection& selection) {
    std::string list;
    for (const std::size_t i : selection) {
        list.append(list.empty() ? "" : ",").append(devices[i].uuid);
    }
    return list;
}

std::string plainest_list(std::span<const Device> devices, const Selection& selection) {
    if (std::any_of(devices.begin(), devices.end(), [](const Device& device) {
            return device.mig || !device.usable || device.gpu_index != device.gpu_ordinal;
        })) {
        return uuid_list(devices, selection);
    }
    std::string list;
    for (const std::size_t i : selection) {
        list.append(list.empty() ? "" : ",").append(std::to_string(devices[i].gpu_index));
    }
    return list;
}

std::optional<Renumbering> renumber(std::span<const Device> devices, const std::optional<std::string>& list,
                                    const Selection& chosen) {
    Renumbering result;
    if (chosen.empty()) {
        return std::nullopt;
    }
    if (!list) {
        for (const std::size_t i : chosen) {
            result.gpus.push_back(devices[i].gpu_index);
        }
        return result;
    }
    const std::vector<std::string> entries = entries_of(*list);
    if (index_in(entries.front())) {
        return renumber_indices(devices, entries, chosen);
    }
    if (!entries.front().starts_with("gpu-")) {
        return std::nullopt;
    }
    // It takes the listed UUIDs up to the first that NVML lacks, so only the first ones give the right count.
    for (std::size_t i = 0; i < entries.size() && i < chosen.size(); ++i) {
        if (const Selection named = named_by(devices, entries[i]); !named.empty()) {
            result.gpus.push_back(devices[named.front()].gpu_index);
        }
    }
    return result;
}

}  // namespace deft::policy
