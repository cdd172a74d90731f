// What the layouts of all shared files are made of.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace deft::shm {

inline constexpr std::size_t cache_line = 64;
inline constexpr double parts_per_million = 1e6;

static_assert(std::atomic<std::uint64_t>::is_always_lock_free, "the words are shared between processes");

/// The start of each file. Its creator writes it before the file gets its name, and so does whoever repairs
/// the file.
struct Signature {
    std::uint64_t magic = 0;
    std::uint32_t version = 0;
    std::uint32_t reserved = 0;
};

/// Text cut to `Size` bytes and padded with zeros. Relaxed: it is only shown, so a mix of two texts is
/// harmless.
template <std::size_t Size>
class Text {
public:
    void store(std::string_view text) {
        for (std::size_t i = 0; i < Size; ++i) {
            letters_[i].store(i < text.size() ? text[i] : '\0', std::memory_order_relaxed);
        }
    }

    [[nodiscard]] std::string load() const {
        std::string text;
        for (const auto& letter : letters_) {
            text += letter.load(std::memory_order_relaxed);
        }
        return text.substr(0, text.find('\0'));
    }

private:
    std::array<std::atomic<char>, Size> letters_;
};

}  // namespace deft::shm
