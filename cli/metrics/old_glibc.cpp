// Debian's libevent asks for these two, which glibc has only from 2.36 on. With its own, `deft` still starts
// in an image of Ubuntu 22.04.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <random>

extern "C" std::uint32_t arc4random() noexcept {
    return std::random_device()();
}

extern "C" void arc4random_buf(void* buffer, std::size_t size) noexcept {
    std::generate_n(static_cast<std::uint8_t*>(buffer), size,
                    [] { return static_cast<std::uint8_t>(arc4random()); });
}
