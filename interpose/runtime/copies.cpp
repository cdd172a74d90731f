#include "interpose/runtime/copies.hpp"

#include <string_view>

#include "interpose/driver/loader.hpp"

namespace deft {
namespace {

/// Written once, by the constructor, since looking takes the loader's lock.
constinit bool behind_another_copy = false;

[[gnu::constructor]] void look_for_another_copy() {
    const link_map* const own = loader::own_object();
    for (const link_map* object = own != nullptr ? own->l_prev : nullptr; object != nullptr;
         object = object->l_prev) {
        const std::string_view path = object->l_name;
        const std::string_view name = path.substr(path.rfind('/') + 1);
        behind_another_copy = behind_another_copy || name == "libdeft.so" || name == "libdeft-report.so";
    }
}

}  // namespace

Options for_this_copy(Options options) {
    if (behind_another_copy) {
        options.mode = Mode::off;
    }
    return options;
}

}  // namespace deft
