// The parts into which a report splits wall time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace deft::report {

enum class Part : std::uint8_t {
    busy,
    cpu,
    syncs,
    copies,
    pageable_copies,
    allocation,
    launches,
    held,
    other,
    start_up
};

struct PartName {
    Part part;
    std::string_view key;  ///< In JSON.
    std::string_view title;
};

inline constexpr std::array part_names{PartName{Part::busy, "gpu_busy", "GPU busy"},
                                       PartName{Part::cpu, "cpu_or_data", "waiting for the CPU or data"},
                                       PartName{Part::syncs, "syncs", "blocking syncs"},
                                       PartName{Part::copies, "copies", "copies"},
                                       PartName{Part::pageable_copies, "pageable_copies", "pageable copies"},
                                       PartName{Part::allocation, "allocation", "allocation"},
                                       PartName{Part::launches, "launch_overhead", "launch overhead"},
                                       PartName{Part::held, "held", "held by Deft"},
                                       PartName{Part::other, "other", "other waits for the GPU"},
                                       PartName{Part::start_up, "start_up", "start-up, loading and exit"}};

constexpr const PartName& name_of(Part part) {
    return part_names.at(static_cast<std::size_t>(part));
}

template <typename Value>
struct ByPart {
    std::array<Value, part_names.size()> values{};

    Value& operator[](Part part) { return values[static_cast<std::size_t>(part)]; }
    const Value& operator[](Part part) const { return values[static_cast<std::size_t>(part)]; }
};

}  // namespace deft::report
