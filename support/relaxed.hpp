#pragma once

#include <atomic>

namespace deft {

/// Each word that is used with it says why that order is enough.
inline constexpr auto relaxed = std::memory_order_relaxed;

}  // namespace deft
