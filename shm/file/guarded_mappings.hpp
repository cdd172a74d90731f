// Mappings that survive the truncation of their file.
//
// Touching a page beyond the end of a file raises SIGBUS. In a guarded mapping, zeros that no other process
// sees then take the place of that page and of all after it, and the thread goes on. The mapping is "cut
// off". The thread must have SIGBUS unblocked: see bus_mask.hpp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace deft::shm {

/// Whether a forked child has the mapping too.
enum class Forks : std::uint8_t { excluded, included };

/// Guards a mapping, and keeps it from forked children if so asked. Throws std::bad_alloc.
void guard_mapping(void* address, std::size_t size, Forks forks);

/// Before the mapping is unmapped, or once it will not be touched again. Does nothing if it is not guarded.
void end_guard(const void* address);

/// Lock-free.
bool is_cut_off(const void* address);

/// Maps the start of the file over a guarded mapping. Returns 0 or an errno value.
int map_again(const void* address, int protection, int fd);

/// For the signal handler. False if the address is in no guarded mapping.
bool replace_with_zeros(const void* faulting_address);

}  // namespace deft::shm
