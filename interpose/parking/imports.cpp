#include "interpose/parking/imports.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <map>
#include <span>
#include <stdexcept>
#include <string>

#include "interpose/driver/loader.hpp"

namespace deft::parking {
namespace {

/// Each symbol, with one object that imports it.
using Imports = std::map<std::string, std::string>;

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
        const bool complete = first != nullptr && symbols != nullptr && names != nullptr;
        for (const auto& relocation : std::span(first, complete ? section.value(size) / sizeof *first : 0)) {
            const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
            if (symbol.st_shndx == SHN_UNDEF && loader::named_like_driver(names + symbol.st_name)) {
                static_cast<Imports*>(imports)->emplace(names + symbol.st_name, object->dlpi_name);
            }
        }
    }
    return 0;
}

}  // namespace

void check_imports() {
    Imports imports;
    ::dl_iterate_phdr(collect, &imports);
    for (const auto& [symbol, object] : imports) {
        void* const in_driver = loader::driver_symbol(symbol.c_str());
        void* const bound = loader::find_quietly(RTLD_DEFAULT, symbol.c_str());
        if (in_driver != nullptr && (bound == nullptr || bound == in_driver)) {
            throw std::runtime_error(
                fmt::format("{} is linked to {}, which would not wake it; a Deft built with newer CUDA "
                            "headers may know it",
                            object.empty() ? "the program" : object, symbol));
        }
    }
}

}  // namespace deft::parking
