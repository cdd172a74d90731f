#include "shm/file/page_view.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace deft::shm {
namespace {

void* checked(void* mapped) {
    if (mapped == MAP_FAILED) {
        throw std::system_error(errno, std::generic_category(), "cannot map memory");
    }
    return mapped;
}

}  // namespace

void* map_viewable_memory(std::size_t size) {
    void* address = checked(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
    ::madvise(address, size, MADV_DONTFORK);
    return address;
}

PageView::PageView(void* object)
    : size(static_cast<std::size_t>(::sysconf(_SC_PAGESIZE))),
      offset(reinterpret_cast<std::uintptr_t>(object) % size) {
    // An old size of 0 duplicates a shared mapping, which needs no descriptor and survives an unlink.
    page = checked(::mremap(static_cast<char*>(object) - offset, 0, size, MREMAP_MAYMOVE));
}

}  // namespace deft::shm
