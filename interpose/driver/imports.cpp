#include "interpose/driver/imports.hpp"

#include <link.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <memory>
#include <mutex>
#include <span>

#include "interpose/driver/loader.hpp"

namespace deft::loader {
namespace {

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

int protection_at(const dl_phdr_info& object, std::uintptr_t address) {
    const auto page = static_cast<std::uintptr_t>(::getpagesize());
    int protection = PROT_READ;
    for (const ElfW(Phdr) & segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
        const std::uintptr_t start = object.dlpi_addr + segment.p_vaddr;
        const std::uintptr_t end = start + segment.p_memsz;
        // The loader write-protects this part after relocation, and rounds both of its ends down.
        if (segment.p_type == PT_GNU_RELRO && address >= start / page * page && address < end / page * page) {
            return PROT_READ;
        }
        if (segment.p_type == PT_LOAD && address >= start && address < end) {
            protection |= ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
                          ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
        }
    }
    return protection;
}

bool holds(const dl_phdr_info& object, const void* address) {
    const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(address) - object.dlpi_addr;
    return std::ranges::any_of(std::span(object.dlpi_phdr, object.dlpi_phnum), [offset](const auto& segment) {
        return segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz;
    });
}

/// The run of the symbol table that has all definitions of `name`: its hash chain, or else the whole table.
std::span<const ElfW(Sym)> candidates_for(const DynamicSection& section, std::string_view name) {
    const auto* const symbols = section.table<ElfW(Sym)>(DT_SYMTAB);
    const auto* const header = section.table<std::uint32_t>(DT_GNU_HASH);
    if (header == nullptr || header[0] == 0) {
        const auto* const old_header = section.table<std::uint32_t>(DT_HASH);
        return {symbols, old_header != nullptr ? old_header[1] : 0};
    }
    std::uint32_t hash = 5381;
    for (const char letter : name) {
        hash = hash * 33 + static_cast<unsigned char>(letter);
    }
    // The header has the number of buckets, the first hashed symbol and the length of a Bloom filter.
    const std::uint32_t* const buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof *header);
    const std::uint32_t first = buckets[hash % header[0]];
    if (first == 0) {
        return {};
    }
    const std::uint32_t* const chain = buckets + header[0] + (first - header[1]);
    std::size_t last = 0;
    while ((chain[last] & 1) == 0) {
        ++last;
    }
    return {symbols + first, last + 1};
}

void collect(const dl_phdr_info& object, bool (*wanted)(const char*), std::vector<Import>& imports) {
    const DynamicSection section(object);
    const auto* const symbols = section.table<ElfW(Sym)>(DT_SYMTAB);
    const auto* const names = section.table<char>(DT_STRTAB);
    for (const auto& [start, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)}) {
        const auto* const first = section.table<ElfW(Rela)>(start);
        if (first == nullptr || symbols == nullptr || names == nullptr) {
            continue;
        }
        const std::span relocations(first, section.value(size) / sizeof *first);
        // Those that name no symbol come first, and are most of them.
        const std::size_t nameless = start == DT_RELA ? section.value(DT_RELACOUNT) : 0;
        for (const auto& relocation : relocations.subspan(std::min(nameless, relocations.size()))) {
            const ElfW(Sym)& symbol = symbols[ELF64_R_SYM(relocation.r_info)];
            const char* const name = names + symbol.st_name;
            if (symbol.st_shndx == SHN_UNDEF && wanted(name)) {
                const std::uintptr_t address = object.dlpi_addr + relocation.r_offset;
                auto** const slot = reinterpret_cast<void**>(address);
                const bool optional = start == DT_RELA && ELF64_ST_BIND(symbol.st_info) == STB_WEAK;
                const bool lazy = start == DT_JMPREL && holds(object, *slot);
                imports.push_back(
                    {name, object.dlpi_name, slot, *slot, optional, lazy, protection_at(object, address)});
            }
        }
    }
}

/// Calls `visit` for each object, oldest first, until it returns false.
template <typename Visit>
void for_each_object(Visit visit) {
    ::dl_iterate_phdr([](dl_phdr_info* object, std::size_t /*size*/,
                         void* argument) { return (*static_cast<Visit*>(argument))(*object) ? 0 : 1; },
                      &visit);
}

/// Makes a fork wait for the end of a walk, or the child would inherit the loader's list locked. The lock is
/// recursive, as the loader's is, since a signal handler may exit in the middle of a walk.
std::unique_lock<std::recursive_mutex> hold_off_forks() {
    // Allocated first, so that the fork handlers of a replaced malloc are older, and take their locks later.
    static auto* const walking = new std::recursive_mutex;
    [[maybe_unused]] static const int registered = ::pthread_atfork(
        [] { walking->lock(); }, [] { walking->unlock(); }, [] { std::construct_at(walking); });
    return std::unique_lock(*walking);
}

}  // namespace

std::uint64_t objects_loaded() {
    const auto no_fork = hold_off_forks();
    std::uint64_t count = 0;
    for_each_object([&count](const dl_phdr_info& first) {
        count = first.dlpi_adds;
        return false;
    });
    return count;
}

bool named_like_driver_or_nvml(const char* symbol) {
    return named_like_driver(symbol) || named_like_nvml(symbol);
}

std::vector<Import> imports_since(std::uint64_t since, bool (*wanted)(const char*)) {
    const auto no_fork = hold_off_forks();
    std::vector<Import> imports;
    // The inner walks run within the outer one, which keeps the list of objects as it is.
    for_each_object([&](const dl_phdr_info& first) {
        std::uint64_t left = 0;
        for_each_object([&left](const dl_phdr_info& /*object*/) { return ++left != 0; });
        for_each_object([&](const dl_phdr_info& object) {
            if (left-- <= first.dlpi_adds - since) {
                collect(object, wanted, imports);
            }
            return true;
        });
        return false;
    });
    return imports;
}

std::vector<Definition> definitions_of(const char* symbol) {
    const auto no_fork = hold_off_forks();
    std::vector<Definition> definitions;
    for_each_object([&](const dl_phdr_info& object) {
        const DynamicSection section(object);
        for (const ElfW(Sym) & entry : candidates_for(section, symbol)) {
            if (entry.st_shndx != SHN_UNDEF &&
                std::strcmp(section.table<char>(DT_STRTAB) + entry.st_name, symbol) == 0) {
                auto* const address = reinterpret_cast<void*>(object.dlpi_addr + entry.st_value);
                definitions.push_back(
                    {object.dlpi_name, ELF64_ST_TYPE(entry.st_info) == STT_FUNC ? address : nullptr});
            }
        }
        return true;
    });
    return definitions;
}

void with_settled_objects(const std::function<void()>& work) {
    bool done = false;
    for (int tries = 0; tries < 8 && !done; ++tries) {
        const std::uint64_t loaded = objects_loaded();
        own_object();  // It takes the loader's lock, and so waits for a thread that is loading one of those.
        const auto no_fork = hold_off_forks();
        for_each_object([&](const dl_phdr_info& first) {
            done = first.dlpi_adds == loaded;
            if (done) {
                work();
            }
            return false;
        });
    }
}

void rebind(const Import& import, void* function) {
    // Also keeps one thread from protecting the page again while another writes to it.
    const auto no_fork = hold_off_forks();
    const auto address = reinterpret_cast<std::uintptr_t>(import.slot);
    const auto page_size = static_cast<std::uintptr_t>(::getpagesize());
    auto* const page = reinterpret_cast<void*>(address & -page_size);
    const bool is_protected = (import.protection & PROT_WRITE) == 0;
    if (address % alignof(void*) != 0 ||
        (is_protected && ::mprotect(page, page_size, import.protection | PROT_WRITE) != 0)) {
        return;
    }
    void* expected = import.bound_to;
    std::atomic_ref(*import.slot).compare_exchange_strong(expected, function);
    if (is_protected) {
        ::mprotect(page, page_size, import.protection);
    }
}

void overwrite(void** slot, void* function) {
    const auto no_fork = hold_off_forks();
    int protection = PROT_READ | PROT_WRITE;  // The heap's.
    for_each_object([&](const dl_phdr_info& object) {
        if (holds(object, static_cast<const void*>(slot))) {
            protection = protection_at(object, reinterpret_cast<std::uintptr_t>(slot));
        }
        return true;
    });
    rebind({{}, {}, slot, *slot, false, false, protection}, function);
}

}  // namespace deft::loader
