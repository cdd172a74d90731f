#include "interpose/lean/image.hpp"

#include <elf.h>

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "tests/unit/catch.hpp"

namespace deft::lean {
namespace {

// First halves of instructions, as nvcc 13 writes them for sm_90.
constexpr std::uint64_t load_stack = 0x00000a00ff017b82;
constexpr std::uint64_t lower_by_24 = 0xffffffe801017810;
constexpr std::uint64_t raise_by_24 = 0x0000001801017836;
constexpr std::uint64_t subtract_register = 0x0000000101017824;
constexpr std::uint64_t barrier_one = 0x000000a000017945;
constexpr std::uint64_t unrelated = 0x0000000000037919;

template <typename... Values>
std::string bytes_of(const Values&... values) {
    std::string bytes;
    (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
    return bytes;
}

std::string cubin(const std::vector<std::uint64_t>& instructions, std::uint32_t declared = 0) {
    std::string code;
    for (const std::uint64_t instruction : instructions) {
        code += bytes_of(instruction, std::uint64_t{0});
    }
    Elf64_Sym kernel{};
    kernel.st_shndx = 3;
    const std::string info = bytes_of(std::uint32_t{0x0008'1204}, std::uint32_t{1}, declared);

    std::string body;
    std::string headers = bytes_of(Elf64_Shdr{});
    const auto add = [&](std::uint32_t type, std::uint64_t flags, const std::string& contents) {
        headers += bytes_of(
            Elf64_Shdr{0, type, flags, 0, sizeof(Elf64_Ehdr) + body.size(), contents.size(), 0, 0, 0, 0});
        body += contents;
    };
    add(SHT_SYMTAB, 0, bytes_of(Elf64_Sym{}, kernel));
    add(SHT_LOPROC, 0, info);
    add(SHT_PROGBITS, SHF_EXECINSTR, code);

    Elf64_Ehdr header{};
    std::memcpy(header.e_ident, ELFMAG "\2", SELFMAG + 1);
    header.e_machine = EM_CUDA;
    header.e_shoff = sizeof header + body.size();
    header.e_shnum = 4;
    return bytes_of(header) + body + headers;
}

std::string entry(Capability capability, const std::string& code, std::uint64_t flags = 0,
                  const std::string& packed = "") {
    const std::string payload = flags != 0 ? packed : code;
    const std::uint16_t kind = code.starts_with(ELFMAG) ? 2 : 1;
    return bytes_of(kind, std::uint16_t{0x101}, 64U, payload.size(),
                    static_cast<std::uint32_t>(packed.size()), 0U, 0U, capability, std::uint64_t{0}, flags,
                    std::uint64_t{0}, code.size()) +
           payload;
}

std::string fat(const std::string& entries) {
    return bytes_of(0xba55'ed50U, std::uint16_t{1}, std::uint16_t{16}, entries.size()) + entries;
}

std::string verdict(std::string_view image, const std::vector<Capability>& devices = {90}) {
    const Risk risk = risk_in_image(image, devices);
    return risk != nullptr ? risk : "safe";
}

const std::string plain = cubin({load_stack, unrelated});
const std::string recursive = cubin({load_stack, lower_by_24, raise_by_24});

TEST_CASE("Machine code is safe if it keeps to the stack that it declares") {
    CHECK(verdict(plain) == "safe");
    CHECK(verdict(cubin({load_stack, barrier_one, lower_by_24}, 24)) == "safe");
    CHECK(verdict(cubin({load_stack, lower_by_24}, 16)) == moves_stack);
    CHECK(verdict(cubin({load_stack, lower_by_24, lower_by_24}, 48)) == moves_stack);
    CHECK(verdict(cubin({load_stack, subtract_register}, 64)) == moves_stack);
    CHECK(verdict(cubin({lower_by_24}, 24)) == moves_stack);
    CHECK(verdict(cubin({load_stack}, UINT32_MAX)) == moves_stack);
    CHECK(verdict(recursive) == moves_stack);
    CHECK(verdict(plain, {90, 61}) != "safe");
    CHECK(verdict(plain, {130}) != "safe");
}

TEST_CASE("PTX is safe unless it has alloca or a function that calls") {
    const std::string start = ".version 8.0\n.extern .func vprintf();\n";
    CHECK(verdict(start + ".func leaf() { ret; } .entry k() { call.uni leaf; call vprintf; }") == "safe");
    CHECK(verdict(start + ".file 1 \"alloca.cu\"\n.func f() { /* call */ ld.u32 %r, [recall]; } // alloca") ==
          "safe");
    CHECK(verdict(start + ".entry k() { call f; } .func f() { // .entry\n@%p call.uni f; }") == moves_stack);
    CHECK(verdict(start + ".entry k() { alloca.u64 %a, %n, 8; }") == moves_stack);
    CHECK(verdict("something else") == unreadable);
}

TEST_CASE("In a fat binary only the code that a device would run counts") {
    const std::string image = fat(entry(80, recursive) + entry(90, plain) + entry(90, ".version 8.0 alloca"));
    CHECK(verdict(image, {90}) == "safe");
    CHECK(verdict(image, {86}) == moves_stack);
    CHECK(verdict(image, {90, 80}) == moves_stack);
    CHECK(verdict(image, {120}) == moves_stack);
    CHECK(verdict(image, {75}) == unreadable);
}

TEST_CASE("Compressed code is read, and code that does not unpack is a risk") {
    for (const std::string& code : {plain, recursive}) {
        // Each format's way of storing bytes as they are.
        const auto size = static_cast<std::uint32_t>(code.size());
        const std::string zstd =
            bytes_of(0xfd2f'b528U, '\xa0', size) + bytes_of(size << 3U | 1U).substr(0, 3) + code;
        const std::string lz4 = "\xf0\xff" + bytes_of(static_cast<std::uint8_t>(size - 15 - 255)) + code;
        CHECK(verdict(fat(entry(90, code, 0x8000, zstd))) == verdict(code));
        CHECK(verdict(fat(entry(90, code, 0x2000, lz4))) == verdict(code));
        CHECK(verdict(fat(entry(90, code, 0x8000, lz4))) == unreadable);
    }
}

TEST_CASE("An image's size is found from its address alone") {
    const std::string image = fat(entry(90, plain));
    const auto wrapper = bytes_of(0x4662'43b1U, 1U, static_cast<const void*>(image.data()));
    CHECK(image_at(wrapper.data()) == image);
    CHECK(image_at((plain + "more").c_str()).size() == plain.size());
    CHECK(image_at(".version 8.0") == ".version 8.0");
}

TEST_CASE("A risky image that is cut short is never taken for safe, and a damaged one never throws") {
    const std::string image = fat(entry(90, recursive));
    for (std::size_t size = 0; size < image.size(); ++size) {
        REQUIRE(verdict(std::string_view(image).substr(0, size)) != "safe");
    }
    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
    for (int round = 0; round < 3000; ++round) {
        std::string damaged = image;
        damaged[random() % damaged.size()] = static_cast<char>(random());
        REQUIRE_NOTHROW(verdict(damaged));
    }
}

}  // namespace
}  // namespace deft::lean
