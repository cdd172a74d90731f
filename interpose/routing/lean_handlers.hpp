// The hooks that serve only DEFT_LEAN.
#pragma once

#include <type_traits>

#include "interpose/lean/modules.hpp"
#include "interpose/lean/stacks.hpp"
#include "interpose/routing/handlers.hpp"

namespace deft::routing::handlers {

struct LoadModule {
    template <typename Handle, typename Source, typename... Options>
    static CUresult call(Real<Handle*, Source, Options...> real, Handle* module, Source source,
                         Options... options) {
        const CUresult result = real.function(module, source, options...);
        if (result == CUDA_SUCCESS && module != nullptr && source != nullptr) {
            constexpr auto kind =
                std::is_same_v<Handle, CUlibrary> ? lean::Kind::library : lean::Kind::module;
            if constexpr (std::is_same_v<Source, const char*>) {
                lean::loaded_from_file(*module, kind, source);
            } else {
                lean::loaded(*module, kind, source, preserves(options...));
            }
        }
        return result;
    }

    static bool preserves(CUjit_option* /*jit_options*/, void** /*jit_values*/, unsigned /*jit_count*/,
                          CUlibraryOption* options, void** values, unsigned count) {
        for (unsigned i = 0; options != nullptr && values != nullptr && i < count; ++i) {
            if (options[i] == CU_LIBRARY_BINARY_IS_PRESERVED) {
                return values[i] != nullptr;
            }
        }
        return false;
    }
    template <typename... Other>
    static bool preserves(Other... /*other*/) {
        return false;
    }
};

struct UnloadModule {
    template <typename Handle>
    static CUresult call(Real<Handle> real, Handle module) {
        lean::unloading(module);
        return real.function(module);
    }
};

/// For any call that gives a way into a module's code.
struct UseModule {
    template <typename Out, typename... Args>
    static CUresult call(Real<Out, Args...> real, Out out, Args... args) {
        lean::Module module = nullptr;
        const auto look_at = [&module]<typename Arg>(Arg arg) {
            if constexpr (std::is_same_v<Arg, CUmodule> || std::is_same_v<Arg, CUlibrary>) {
                module = arg;
            }
        };
        (look_at(args), ...);
        CUresult result = real.function(out, args...);
        result = result == CUDA_SUCCESS ? lean::about_to_use(module) : result;
        if constexpr (std::is_same_v<Out, CUmodule*>) {
            if (result == CUDA_SUCCESS && out != nullptr) {
                lean::covered(*out, module);
            }
        }
        return result;
    }
};

struct Limit {
    static CUresult call(Real<CUlimit, std::size_t> real, CUlimit limit, std::size_t value) {
        const CUresult result = real.function(limit, value);
        if (result == CUDA_SUCCESS && limit == CU_LIMIT_STACK_SIZE) {
            lean::stack_limit_set();
        }
        return result;
    }

    static CUresult call(Real<std::size_t*, CUlimit> real, std::size_t* value, CUlimit limit) {
        const auto get = [&] { return real.function(value, limit); };
        return limit == CU_LIMIT_STACK_SIZE ? lean::get_stack_limit(std::cref(get), value) : get();
    }
};

}  // namespace deft::routing::handlers
