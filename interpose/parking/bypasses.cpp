#include "interpose/parking/bypasses.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include "interpose/driver/imports.hpp"
#include "interpose/driver/loader.hpp"

namespace deft::parking {

std::optional<std::string> import_that_bypasses_deft(Nvml nvml) {
    for (const loader::Import& import : loader::imports_since(0)) {
        const char* const symbol = import.symbol.c_str();
        void* const in_driver = loader::driver_symbol(symbol);
        void* const first = loader::find_quietly(RTLD_DEFAULT, symbol);
        if ((nvml == Nvml::bypasses && loader::named_like_nvml(symbol)) ||
            (in_driver != nullptr &&
             (first == nullptr || first == in_driver || import.bound_to == in_driver))) {
            return fmt::format("{} is linked to {}, which would not wake it",
                               import.object.empty() ? "the program" : import.object, symbol);
        }
    }
    return std::nullopt;
}

}  // namespace deft::parking
