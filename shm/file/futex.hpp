#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace deft::shm {

/// Sleeps while `word` holds `expected`, for at most `limit`; may return early. Works across processes,
/// which std::atomic::wait does not.
void futex_wait(const std::atomic<std::uint32_t>& word, std::uint32_t expected,
                std::chrono::nanoseconds limit);

void futex_wake_all(const std::atomic<std::uint32_t>& word);

}  // namespace deft::shm
