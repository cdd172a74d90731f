// Which devices a process gets.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "policy/claim.hpp"
#include "policy/occupancy.hpp"
#include "policy/visibility.hpp"

namespace deft::policy {

/// Whether enough of the `allowed` devices would do if nobody used them. If not, waiting is of no use.
bool can_ever_fit(std::span<const Device> devices, const Selection& allowed, const Need& need);

/// The best of the `allowed` devices, in their order, or none if too few can be had now.
///
/// Those `ahead` in the queue choose first. One that must go on waiting keeps the devices that are closest to
/// suiting it from all who came later, so that it is not overtaken for ever and the other devices stay in
/// use.
Selection choose(std::span<const Device> devices, std::vector<Occupancy> occupancies,
                 const Selection& allowed, const Need& need, std::span<const Claim> ahead);

std::uint32_t exclusive_devices_of(std::uint32_t uid, std::span<const Claim> holders);

}  // namespace deft::policy
