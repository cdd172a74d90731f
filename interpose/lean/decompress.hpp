// The system's decompressors, loaded when first needed: libdeft.so must load without them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace deft::lean {

enum class Codec : std::uint8_t { lz4, zstd };

/// Empty unless it gives exactly `size` bytes. Warns once of a missing library. May take the loader's lock.
std::optional<std::string> decompress(Codec codec, std::string_view packed, std::size_t size);

}  // namespace deft::lean
