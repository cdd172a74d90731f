#include "shm/file/guarded_mappings.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "shm/file/bus_handler.hpp"

namespace deft::shm {
namespace {

/// A node of a list that only grows, so that a signal handler can walk it. Nodes are reused. Every access is
/// sequentially consistent, since none is on a hot path.
struct Guard {
    std::atomic<bool> taken{true};
    std::atomic<char*> begin{nullptr};  ///< Written last, and cleared first.
    std::atomic<std::size_t> size{0};
    std::atomic<pid_t> only_in{0};  ///< The process, if forks are excluded: a child may reuse the addresses.
    std::atomic<bool> cut_off{false};
    Guard* next = nullptr;
};

constinit std::atomic<Guard*> guards{nullptr};

Guard& take_guard() {
    for (Guard* guard = guards; guard != nullptr; guard = guard->next) {
        if (!guard->taken.exchange(true)) {
            return *guard;
        }
    }
    auto* const guard = new Guard{.next = guards};
    while (!guards.compare_exchange_weak(guard->next, guard)) {
    }
    return *guard;
}

Guard* guard_around(const void* address) {
    for (Guard* guard = guards; guard != nullptr; guard = guard->next) {
        const char* const begin = guard->begin;
        const std::uintptr_t offset =
            reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(begin);
        // The second look at `begin` tells that the size is not that of the node's next use.
        if (begin != nullptr && offset < guard->size && guard->begin == begin &&
            (guard->only_in == 0 || guard->only_in == ::getpid())) {
            return guard;
        }
    }
    return nullptr;
}

bool map_over(const Guard& guard, std::size_t offset, int protection, int flags, int fd) {
    char* const begin = guard.begin + offset;
    const std::size_t size = guard.size - offset;
    if (::mmap(begin, size, protection, MAP_SHARED | MAP_FIXED | flags, fd, 0) == MAP_FAILED) {
        return false;
    }
    if (guard.only_in != 0) {
        ::madvise(begin, size, MADV_DONTFORK);
    }
    return true;
}

}  // namespace

void guard_mapping(void* address, std::size_t size, Forks forks) {
    if (forks == Forks::excluded) {
        ::madvise(address, size, MADV_DONTFORK);
    }
    Guard& guard = take_guard();
    hold_bus_handler();
    guard.size = size;
    guard.only_in = forks == Forks::excluded ? ::getpid() : 0;
    guard.cut_off = false;
    guard.begin = static_cast<char*>(address);
}

void end_guard(const void* address) {
    if (Guard* const guard = guard_around(address)) {
        guard->begin = nullptr;
        guard->taken = false;
        release_bus_handler();
    }
}

bool is_cut_off(const void* address) {
    const Guard* const guard = guard_around(address);
    return guard != nullptr && guard->cut_off;
}

int map_again(const void* address, int protection, int fd) {
    Guard* const guard = guard_around(address);
    if (guard == nullptr) {
        return EINVAL;
    }
    guard->cut_off = false;  // First, so that a fault that comes meanwhile is not forgotten.
    if (map_over(*guard, 0, protection, 0, fd)) {
        return 0;
    }
    guard->cut_off = true;
    return errno;
}

bool replace_with_zeros(const void* faulting_address) {
    Guard* const guard = guard_around(faulting_address);
    if (guard == nullptr) {
        return false;
    }
    const auto offset = static_cast<std::size_t>(static_cast<const char*>(faulting_address) - guard->begin);
    const auto page_size = static_cast<std::size_t>(::getpagesize());
    // Shared, like the file, since only then can a page be mapped a second time.
    const bool replaced = map_over(*guard, offset - offset % page_size, PROT_READ | PROT_WRITE,
                                   MAP_ANONYMOUS | MAP_NORESERVE, -1);
    guard->cut_off = true;
    return replaced;
}

}  // namespace deft::shm
