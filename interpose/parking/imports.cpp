#include "interpose/parking/imports.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <pthread.h>

#include <mutex>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "interpose/driver/loader.hpp"

namespace deft::parking {
namespace {

struct Import {
    std::string symbol;
    std::string object;
    void* bound_to;  ///< Of no meaning until a lazy import is first called.
};
using Imports = std::vector<Import>;

class DynamicSection {
public:
    explicit DynamicSection(const dl_phdr_info& object) : base_(object.dlpi_addr) {
        for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
            if (segment.p_type == PT_DYNAMIC) {
                entries_ = reinterpret_cast<const ElfW(Dyn)*>(base_ + segment.p_vaddr);
            }
        }
    }

    [[nodiscard]] std::uintptr_t value(ElfW(Sxword) tag) const {
        for (const ElfW(Dyn)* entry = entries_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
            if (entry->d_tag == tag) {
                return entry->d_un.d_val;
            }
        }
        return 0;
    }

    /// The loader has made these absolute, except in a section that it cannot write.
    template <typename Element>
    [[nodiscard]] const Element* table(ElfW(Sxword) tag) const {
        const std::uintptr_t address = value(tag);
        return reinterpret_cast<const Element*>(address != 0 && address < base_ ? base_ + address : address);
    }

private:
    std::uintptr_t base_;
    const ElfW(Dyn) * entries_ = nullptr;
};

int collect(dl_phdr_info* object, std::size_t /*size*/, void* imports) {
    const DynamicSection section(*object);
    const auto* const symbols = section.table<ElfW(Sym)>(DT_SYMTAB);
    const auto* const names = section.table<char>(DT_STRTAB);
    for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
        const auto* const first = section.table<ElfW(Rela)>(start);
        if (first == nullptr || symbols == nullptr || names == nullptr) {
            continue;
        }
        for (const auto& relocation : std::span(first, section.value(size) / sizeof *first)) {
            const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
            const char* const name = names + symbol.st_name;
            if (symbol.st_shndx == SHN_UNDEF &&
                (loader::named_like_driver(name) || loader::named_like_nvml(name))) {
                void* const bound_to =
                    *reinterpret_cast<void* const*>(object->dlpi_addr + relocation.r_offset);
                static_cast<Imports*>(imports)->push_back({name, object->dlpi_name, bound_to});
            }
        }
    }
    return 0;
}

/// A fork waits meanwhile, or the child would inherit the loader's list locked.
void for_each_object(int (*visit)(dl_phdr_info*, std::size_t, void*), void* argument) {
    static constinit std::mutex no_fork;
    static const int error =
        ::pthread_atfork([] { no_fork.lock(); }, [] { no_fork.unlock(); }, [] { no_fork.unlock(); });
    if (error != 0) {
        throw std::system_error(error, std::generic_category(), "cannot register a fork handler");
    }
    const std::lock_guard lock(no_fork);
    ::dl_iterate_phdr(visit, argument);
}

}  // namespace

std::optional<std::string> import_past_door() {
    Imports imports;
    for_each_object(collect, &imports);
    for (const auto& [symbol, object, bound_to] : imports) {
        void* const in_driver = loader::driver_symbol(symbol.c_str());
        void* const first = loader::find_quietly(RTLD_DEFAULT, symbol.c_str());
        if (loader::named_like_nvml(symbol.c_str()) ||
            (in_driver != nullptr && (first == nullptr || first == in_driver || bound_to == in_driver))) {
            return fmt::format("{} is linked to {}, which would not wake it",
                               object.empty() ? "the program" : object, symbol);
        }
    }
    return std::nullopt;
}

std::uint64_t objects_loaded() {
    std::uint64_t count = 0;
    for_each_object(
        [](dl_phdr_info* first, std::size_t /*size*/, void* out) {
            *static_cast<std::uint64_t*>(out) = first->dlpi_adds;
            return 1;
        },
        &count);
    return count;
}

}  // namespace deft::parking
