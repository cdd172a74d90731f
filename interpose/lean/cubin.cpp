// A cubin's tables say nothing of alloca, nor of recursion unless it was linked from parts. Its instructions
// do: a kernel with a fixed stack loads the stack pointer once, and lowers it at most once, by its frame.
#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <vector>

#include "interpose/lean/image.hpp"

namespace deft::lean {
namespace {

/// The first half of an instruction, from Volta on.
struct Instruction {
    static constexpr std::size_t size = 16;
    static constexpr unsigned stack_pointer = 1;

    std::uint64_t bits;

    [[nodiscard]] bool is(std::initializer_list<unsigned> opcodes) const {
        for (const unsigned opcode : opcodes) {
            if ((bits & 0xfffU) == opcode) {
                return true;
            }
        }
        return false;
    }

    /// True for any unknown opcode too. Those left out have a barrier's number in the destination's place.
    [[nodiscard]] bool may_write_stack_pointer() const {
        return (bits >> 16U & 0xffU) == stack_pointer && !is({0x941, 0x942, 0x945});
    }
    [[nodiscard]] bool loads_constant() const { return is({0x624, 0xa02, 0xb82}); }
    [[nodiscard]] bool lowers_within(std::int64_t frame) const {
        const std::int64_t added = static_cast<std::int32_t>(bits >> 32U);
        return is({0x810, 0x835, 0x836}) && (bits >> 24U & 0xffU) == stack_pointer && added < 0 &&
               -added <= frame;
    }
};

bool keeps_to_frame(std::string_view code, std::uint32_t frame) {
    unsigned writes = 0;
    for (std::size_t at = 0; at + Instruction::size <= code.size(); at += Instruction::size) {
        if (const auto instruction = read_at<Instruction>(code, at); instruction.may_write_stack_pointer()) {
            ++writes;
            if (writes == 1 ? !instruction.loads_constant()
                            : writes > 2 || !instruction.lowers_within(frame)) {
                return false;
            }
        }
    }
    return true;
}

std::string_view contents(std::string_view cubin, const Elf64_Shdr& section) {
    const std::string_view bytes = cubin.substr(section.sh_offset, section.sh_size);
    if (bytes.size() != section.sh_size) {
        throw std::out_of_range(unreadable);
    }
    return bytes;
}

/// The stack that each kernel declares, by the index of its code's section.
std::map<std::size_t, std::uint32_t> declared_stacks(std::string_view cubin,
                                                     const std::vector<Elf64_Shdr>& sections) {
    struct Attribute {
        std::uint8_t format;
        std::uint8_t name;
        std::uint16_t size;
    };
    constexpr std::uint8_t has_size = 4;
    constexpr std::uint8_t least_stack = 0x12;

    // By its type, since the cubins that cuBLAS puts together itself do not link to it.
    const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
    const std::string_view symbols = table != sections.end() ? contents(cubin, *table) : "";
    std::map<std::size_t, std::uint32_t> stacks;
    for (const Elf64_Shdr& section : sections) {
        if (section.sh_type != SHT_LOPROC) {  // The type of .nv.info.
            continue;
        }
        for (std::string_view rest = contents(cubin, section); !rest.empty();) {
            const auto attribute = read_at<Attribute>(rest, 0);
            if (attribute.format == has_size && attribute.name == least_stack) {
                const auto symbol =
                    read_at<Elf64_Sym>(symbols, read_at<std::uint32_t>(rest, 4) * sizeof(Elf64_Sym));
                stacks[symbol.st_shndx] = read_at<std::uint32_t>(rest, 8);
            }
            rest = rest.substr(sizeof attribute + (attribute.format == has_size ? attribute.size : 0));
        }
    }
    return stacks;
}

}  // namespace

Risk risk_in_cubin(std::string_view cubin) {
    const auto header = read_at<Elf64_Ehdr>(cubin, 0);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_CUDA || header.e_shnum == 0) {
        return unreadable;
    }
    std::vector<Elf64_Shdr> sections(header.e_shnum);
    for (std::size_t i = 0; i < sections.size(); ++i) {
        sections[i] = read_at<Elf64_Shdr>(cubin, header.e_shoff + i * sizeof(Elf64_Shdr));
    }
    auto stacks = declared_stacks(cubin, sections);
    for (std::size_t i = 0; i < sections.size(); ++i) {
        constexpr std::uint32_t unbounded = UINT32_MAX;
        if ((sections[i].sh_flags & SHF_EXECINSTR) != 0 &&
            (stacks[i] == unbounded || !keeps_to_frame(contents(cubin, sections[i]), stacks[i]))) {
            return moves_stack;
        }
    }
    return nullptr;
}

}  // namespace deft::lean
