// Notices when the application has a way to change an executable graph that passes no hook, such as a
// function of a newer CUDA. Deft's copies of graphs would miss that change, so none may run from then on.
#pragma once

#include <string_view>

namespace deft::graphs {

/// Judges by the name, which may be that of a function newer than Deft.
bool may_change_executables(std::string_view driver_function);

/// The application has looked up a driver function, and got it without a hook.
void note_unhooked(std::string_view driver_function);

/// The application is loading a library with RTLD_DEEPBIND, whose imports go straight to the driver.
void note_deep_binding();

/// Once true, it stays true. It first reads the imports of any library that is new since the last call, so
/// call it before each use of a copy. Does not throw.
bool may_miss_updates();

/// Reads the imports of a library that may have made an update while that is still possible.
void before_library_unloads();

}  // namespace deft::graphs
