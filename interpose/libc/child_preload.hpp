// Keeps Deft in a child whose LD_PRELOAD was replaced, as some launchers do for their GPU workers.
//
// Deft's path is put back for the dynamic loader alone. Once loaded, the library takes it out of the variable
// again, since the worker may expect exactly the value that its launcher set.
#pragma once

#include <cstddef>
#include <string_view>

#include "interpose/libc/loadable.hpp"

namespace deft::libc {

/// It neither allocates nor locks, so it is safe after vfork and in a signal handler.
class ChildPreload {
public:
    ChildPreload(const Executable& program, char* const* environment);

    /// False if LD_PRELOAD has Deft, or was emptied or removed, if DEFT_MODE is off, and if the program could
    /// not load Deft.
    [[nodiscard]] bool needed() const { return !list_.empty(); }

    /// The bytes that environment_in() needs.
    [[nodiscard]] std::size_t size() const;

    /// Builds the child's environment in `memory`, which is aligned for pointers. Only if needed().
    char** environment_in(void* memory) const;

    /// The new "LD_PRELOAD=..." that environment_in() has built there.
    [[nodiscard]] char* assignment_in(void* memory) const;

private:
    char* const* environment_;
    std::size_t count_ = 0;
    std::size_t position_ = 0;  ///< Of LD_PRELOAD.
    std::string_view list_;
};

}  // namespace deft::libc
