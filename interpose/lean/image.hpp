// Whether the kernels of a module image may need more stack than they declare. The driver grows a context's
// stack to what a kernel declares, but recursion and alloca declare nothing, and fault without one.
#pragma once

#include <cstddef>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string_view>

namespace deft::lean {

/// Why a full stack is needed, as a literal; null if it is not. Whatever is not understood is a risk.
using Risk = const char*;

inline constexpr Risk unreadable = "a module is in a form that Deft cannot read";
inline constexpr Risk moves_stack = "a kernel may recurse or call alloca";

/// A compute capability: 90 for 9.0.
using Capability = unsigned;

/// The bytes of a cubin, fat binary or PTX text that the driver has accepted, which gives no size.
std::string_view image_at(const void* address);

/// Looks at the code that the driver would choose for devices of these capabilities.
Risk risk_in_image(std::string_view image, std::span<const Capability> devices);

// The two kinds of code. The first throws std::out_of_range for a cubin that is cut short.
Risk risk_in_cubin(std::string_view cubin);
Risk risk_in_ptx(std::string_view ptx);

/// True for the GPUs whose instructions risk_in_cubin() knows.
constexpr bool knows_machine_code(Capability capability) {
    return capability >= 70 && capability <= 121;
}

/// Throws std::out_of_range.
template <typename Value>
Value read_at(std::string_view bytes, std::size_t offset) {
    if (bytes.substr(offset).size() < sizeof(Value)) {
        throw std::out_of_range(unreadable);
    }
    Value value{};
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

}  // namespace deft::lean
