// CUDA_VISIBLE_DEVICES: reading it as CUDA does, writing it, and agreeing with frameworks that read it too.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "support/device.hpp"

namespace deft::policy {

/// Positions in a list of devices.
using Selection = std::vector<std::size_t>;

struct Visibility {
    std::optional<std::string> list;  ///< CUDA_VISIBLE_DEVICES, if it is set.
    bool pci_order = false;           ///< CUDA_DEVICE_ORDER is PCI_BUS_ID.

    bool operator==(const Visibility&) const = default;
};

/// The usable devices that it allows, in its order. A GPU stands for all of its MIG instances. Throws
/// std::runtime_error if it has indices whose meaning only CUDA knows.
Selection visible_devices(std::span<const Device> devices, const Visibility& visibility);

std::string uuid_list(std::span<const Device> devices, const Selection& selection);

/// Indices in PCI order, which every program can parse, if CUDA and NVML agree on them; otherwise UUIDs.
std::string plainest_list(std::span<const Device> devices, const Selection& selection);

/// NVML's numbering for a framework that applies `list` to it and must arrive at the chosen devices.
struct Renumbering {
    std::vector<std::uint32_t> gpus;  ///< The true index for each one shown.
    bool exact = true;                ///< Otherwise the framework still counts too many.
};

/// Empty if the framework does not go through NVML for such a list.
std::optional<Renumbering> renumber(std::span<const Device> devices, const std::optional<std::string>& list,
                                    const Selection& chosen);

}  // namespace deft::policy
