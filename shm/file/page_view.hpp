// A second address for a page of shared memory. A driver registers a page by its address, once, and forgets
// it with the context, so each context needs an address of its own.
#pragma once

#include <cstddef>

namespace deft::shm {

/// Zeros that can have views. No other process sees them, not even a forked child. Throws std::system_error.
void* map_viewable_memory(std::size_t size);

/// It is never unmapped, since queued work may read the page for as long as the context lives.
struct PageView {
    PageView() = default;
    /// Of the page that holds `object`. Throws std::system_error.
    explicit PageView(void* object);

    void* page = nullptr;
    std::size_t size = 0;
    std::size_t offset = 0;  ///< Of the object.
};

}  // namespace deft::shm
