// The modules and libraries of a lean process. Each is judged when the application first takes something from
// it, which comes before any launch or graph node, so launches pay nothing. None of these throws.
#pragma once

#include <cstdint>

#include "interpose/driver/cuda.hpp"
#include "interpose/runtime/contexts.hpp"

namespace deft::lean {

/// A CUmodule or a CUlibrary.
using Module = const void*;

/// A module ends with the context that was current when it was loaded. A library belongs to none.
enum class Kind : std::uint8_t { module, library };

/// An image that is `preserved` stays in place until its module is unloaded, and is read only if it is used.
void loaded(Module module, Kind kind, const void* image, bool preserved);
void loaded_from_file(Module module, Kind kind, const char* path);
void unloading(Module module);
void forget_modules_of(const contexts::Context& ended);

/// Grows the stacks if the module may need them. Fails if there is no room for that.
CUresult about_to_use(Module module);

/// For a library's module, after about_to_use() on the library.
void covered(Module module, Module library);

}  // namespace deft::lean
