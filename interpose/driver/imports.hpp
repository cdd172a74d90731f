// The driver and NVML functions that the program and its libraries are linked to, read from their
// relocations. Nothing here waits for a library's constructor, so it may be called under a lock of Deft's.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace deft::loader {

struct Import {
    std::string symbol;
    std::string object;  ///< The importer's path. Empty for the program itself.
    void** slot;         ///< Where the importer keeps the address. Valid while the importer is loaded.
    void* bound_to;      ///< What the slot held. Of no meaning until a lazy import is first called.
    bool optional;       ///< A weak import whose address the importer can test.
    int protection;      ///< Of the slot's page, as for mprotect, once the importer is loaded.
};

/// How many objects the process has ever loaded, so it grows with each new library.
std::uint64_t objects_loaded();

/// The imports of at least those objects that are still loaded, and came after objects_loaded() was `since`.
std::vector<Import> imports_since(std::uint64_t since);

}  // namespace deft::loader
