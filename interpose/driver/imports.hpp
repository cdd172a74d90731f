// The functions that the program and its libraries are linked to, read from their relocations. Nothing here
// runs a library's constructor, and only with_settled_objects waits for one.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace deft::loader {

struct Import {
    std::string symbol;
    std::string object;  ///< The importer's path. Empty for the program itself.
    void** slot;         ///< Where the importer keeps the address. Valid while the importer is loaded.
    void* bound_to;      ///< What the slot held. Of no meaning until a lazy import is first called.
    bool optional;       ///< A weak import whose address the importer can test.
    bool lazy;           ///< The loader will bind it at its first call.
    int protection;      ///< Of the slot's page, as for mprotect, once the importer is loaded.
};

/// How many objects the process has ever loaded, so it grows with each new library.
std::uint64_t objects_loaded();

bool named_like_driver_or_nvml(const char* symbol);

/// The imports of at least those objects that are still loaded, and came after objects_loaded() was `since`.
std::vector<Import> imports_since(std::uint64_t since,
                                  bool (*wanted)(const char*) = named_like_driver_or_nvml);

struct Definition {
    std::string object;
    void* function;  ///< Null if it is not a plain function.
};

/// Every definition of the symbol that is loaded, in any scope and of any version.
std::vector<Definition> definitions_of(const char* symbol);

/// Calls `work` while all objects are relocated, and none can come or go. It must not call the loader, except
/// through this file. Does not call it if other threads keep loading libraries.
void with_settled_objects(const std::function<void()>& work);

/// Stores `function` in the slot, unless that has changed since it was read. The importer must stay loaded.
void rebind(const Import& import, void* function);

/// The same for any slot, such as one in a library's own table of functions.
void overwrite(void** slot, void* function);

}  // namespace deft::loader
