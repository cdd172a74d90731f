// The hooks on cuBLAS and cuBLASLt.
#pragma once

#include <span>

#include "interpose/routing/library_hooks.hpp"

namespace deft::cutting {

std::span<const routing::LibraryHook> hooks();

}  // namespace deft::cutting
