// Device memory for one check. It comes from a pool of its own, since cuMemFree may wait for all of the
// context's work, and the default pool is the application's.
#pragma once

#include <cstddef>
#include <span>

#include "interpose/cutting/sole_use.hpp"

namespace deft::cutting {

class Scratch {
public:
    /// Takes nothing unless several times as much is free, also within the process's limits.
    Scratch(const SoleUse& use, std::size_t bytes);
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;

    /// 0 if it has none.
    [[nodiscard]] std::uintptr_t address() const { return address_; }

    // These act only while the stream is empty and the gate open, so they neither block behind other work nor
    // delay a request. Each is false if it did not succeed.
    [[nodiscard]] bool fill(std::uintptr_t target, std::size_t bytes, unsigned char value) const;
    [[nodiscard]] bool write(std::uintptr_t target, std::span<const std::byte> source) const;
    [[nodiscard]] bool read(std::span<std::byte> target, std::uintptr_t source) const;

private:
    [[nodiscard]] bool wait_for_stream(bool and_gate) const;

    const SoleUse& use_;
    CUstream stream_;
    CUmemoryPool pool_ = nullptr;
    CUdeviceptr address_ = 0;
};

/// For a thread whose allocation has failed, or that begins a capture: waits until no other thread has a
/// Scratch. True if one had lately, so that the allocation is worth another try.
bool wait_out_scratch();

}  // namespace deft::cutting
