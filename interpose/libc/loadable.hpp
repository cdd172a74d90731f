// Whether a program could load this library. All of this is safe after vfork, and may change errno.
#pragma once

#include <cstdint>

namespace deft::libc {

/// The program of an exec or spawn, named as for execveat.
struct Executable {
    enum class Search : std::uint8_t { none, in_path };

    int folder;
    const char* path;
    Search search = Search::none;
};

/// Whether the program, or the interpreter of a script, is started by the dynamic loader at the path
/// `loader`. One for another architecture or libc is not, and would complain of Deft's library or fail to
/// start.
bool is_started_by(const char* loader, const Executable& program);

}  // namespace deft::libc
