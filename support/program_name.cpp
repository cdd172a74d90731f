#include "support/program_name.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstring>

namespace deft {
namespace {

constinit std::array<char, NAME_MAX + 1> name{};
constinit std::atomic<bool> copied{false};

[[gnu::constructor]] void copy_name() {
    std::strncpy(name.data(), program_invocation_short_name, name.size() - 1);
    copied = true;
}

}  // namespace

const char* program_name() {
    // Another library's constructor may use the GPU before this one has run.
    return copied ? name.data() : program_invocation_short_name;
}

}  // namespace deft
