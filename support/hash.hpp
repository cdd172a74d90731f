#pragma once

#include <cstdint>
#include <string_view>

namespace deft {

/// FNV-1a. The ledger and the names of saved profiles hold these, so it must never change.
constexpr std::uint64_t stable_hash(std::string_view text) {
    std::uint64_t hash = 0xcbf2'9ce4'8422'2325;
    for (const char letter : text) {
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100'0000'01b3;
    }
    return hash;
}

}  // namespace deft
