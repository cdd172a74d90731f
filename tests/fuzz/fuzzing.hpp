// What the fuzzers share. Besides the sanitizers' checks, each states what its reader promises.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "support/text.hpp"

namespace deft::fuzz {

/// Each fuzzer defines this.
void try_input(std::string_view input);

inline void require(bool holds, const char* promise) {
    if (!holds) {
        std::fprintf(stderr, "broken promise: %s\n", promise);
        std::abort();
    }
}

inline void require_safe_line(std::string_view line) {
    require(printable(line) == line, "a line is safe for a terminal");
}

inline void require_safe_lines(std::string text) {
    std::erase(text, '\n');
    require_safe_line(text);
}

/// In memory, and removed at exit.
inline const std::string& scratch_dir() {
    static const struct Folder {
        Folder() { require(::mkdtemp(path.data()) != nullptr, "/dev/shm is writable"); }
        ~Folder() {
            std::error_code ignored;
            std::filesystem::remove_all(path, ignored);
        }
        std::string path = "/dev/shm/deft-fuzz-XXXXXX";
    } folder;
    return folder.path;
}

inline std::string file_with(std::string_view contents) {
    std::string path = scratch_dir() + "/input";
    std::ofstream(path, std::ios::binary) << contents;
    return path;
}

}  // namespace deft::fuzz

// NOLINTNEXTLINE(misc-definitions-in-headers, readability-identifier-naming): a fuzzer is one source file.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    deft::fuzz::try_input({reinterpret_cast<const char*>(data), size});
    return 0;
}
