// The containers: which code an image holds, and which of it a device would run.
#include "interpose/lean/image.hpp"

#include <elf.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "interpose/lean/decompress.hpp"

namespace deft::lean {
namespace {

/// What nvcc puts in a program, and its runtime hands to the driver.
struct Wrapper {
    static constexpr std::string_view magic = "\xb1\x43\x62\x46";
    std::uint32_t signature;
    std::uint32_t version;
    const void* fat_binary;
};

struct FatHeader {
    static constexpr std::string_view magic = "\x50\xed\x55\xba";
    std::uint32_t signature;
    std::uint16_t version;
    std::uint16_t header_size;
    std::uint64_t size;
};

struct CodeHeader {
    static constexpr std::uint16_t ptx = 1;
    static constexpr std::uint16_t cubin = 2;
    static constexpr std::uint64_t lz4_flag = 0x2000;
    static constexpr std::uint64_t zstd_flag = 0x8000;

    std::uint16_t kind;
    std::uint16_t version;
    std::uint32_t header_size;
    std::uint64_t size;
    std::uint32_t packed_size;
    std::uint32_t unused[2];
    Capability capability;
    std::uint64_t name;
    std::uint64_t flags;
    std::uint64_t unused_too;
    std::uint64_t unpacked_size;
};

/// One cubin or PTX text in a fat binary.
struct Code {
    CodeHeader header;
    std::string_view payload;
};

std::size_t cubin_size(const char* start) {
    const auto header = read_at<Elf64_Ehdr>({start, sizeof(Elf64_Ehdr)}, 0);
    std::size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr);
    const std::string_view to_last_header(start, size);
    for (std::size_t i = 0; i < header.e_shnum; ++i) {
        const auto section = read_at<Elf64_Shdr>(to_last_header, header.e_shoff + i * sizeof(Elf64_Shdr));
        size = std::max(size, section.sh_type != SHT_NOBITS ? section.sh_offset + section.sh_size : 0);
    }
    return size;
}

std::vector<Code> codes_in(std::string_view image) {
    const auto fat = read_at<FatHeader>(image, 0);
    std::vector<Code> codes;
    for (std::string_view rest = image.substr(fat.header_size, fat.size); !rest.empty();) {
        const auto header = read_at<CodeHeader>(rest, 0);
        if (fat.version != 1 || header.header_size < sizeof header) {
            throw std::out_of_range(unreadable);
        }
        rest = rest.substr(header.header_size);
        codes.push_back({header, rest.substr(0, header.size)});
        rest = rest.substr(header.size);
    }
    return codes;
}

Risk risk_in_plain_code(std::string_view code) {
    return code.starts_with(ELFMAG) ? risk_in_cubin(code) : risk_in_ptx(code);
}

Risk risk_in_code(const Code& code) {
    const CodeHeader& header = code.header;
    if ((header.flags & (CodeHeader::lz4_flag | CodeHeader::zstd_flag)) == 0) {
        return risk_in_plain_code(code.payload);
    }
    const auto plain = decompress((header.flags & CodeHeader::zstd_flag) != 0 ? Codec::zstd : Codec::lz4,
                                  code.payload.substr(0, header.packed_size), header.unpacked_size);
    return plain ? risk_in_plain_code(*plain) : unreadable;
}

/// Machine code runs on later devices of its generation. PTX is compiled only where there is none.
void choose_for(Capability device, const std::vector<Code>& codes, std::vector<const Code*>& chosen) {
    bool found = false;
    for (const std::uint16_t kind : {CodeHeader::cubin, CodeHeader::ptx}) {
        for (const Code& code : codes) {
            const Capability built_for = code.header.capability;
            if (code.header.kind == kind && built_for <= device &&
                (kind == CodeHeader::ptx || built_for / 10 == device / 10)) {
                found = true;
                if (std::ranges::find(chosen, &code) == chosen.end()) {
                    chosen.push_back(&code);
                }
            }
        }
        if (found) {
            return;
        }
    }
}

Risk risk_in_fat_binary(std::string_view image, std::span<const Capability> devices) {
    const std::vector<Code> codes = codes_in(image);
    std::vector<const Code*> chosen;
    for (const Capability device : devices) {
        choose_for(device, codes, chosen);
    }
    for (const Code* code : chosen) {
        if (const Risk risk = risk_in_code(*code)) {
            return risk;
        }
    }
    return chosen.empty() ? unreadable : nullptr;
}

}  // namespace

std::string_view image_at(const void* address) {
    const auto* const start = static_cast<const char*>(address);
    const std::string_view magic(start, ::strnlen(start, 4));
    if (magic == Wrapper::magic) {
        const void* const inner = read_at<Wrapper>({start, sizeof(Wrapper)}, 0).fat_binary;
        return inner != nullptr ? image_at(inner) : std::string_view();
    }
    if (magic == FatHeader::magic) {
        const auto header = read_at<FatHeader>({start, sizeof(FatHeader)}, 0);
        return {start, header.header_size + header.size};
    }
    return magic == ELFMAG && start[EI_CLASS] == ELFCLASS64 ? std::string_view(start, cubin_size(start))
                                                            : start;
}

Risk risk_in_image(std::string_view image, std::span<const Capability> devices) {
    if (!std::ranges::all_of(devices, knows_machine_code)) {
        return "Deft does not know this GPU's machine code";
    }
    try {
        return image.starts_with(FatHeader::magic) ? risk_in_fat_binary(image, devices)
                                                   : risk_in_plain_code(image);
    } catch (const std::out_of_range&) {
        return unreadable;
    }
}

}  // namespace deft::lean
