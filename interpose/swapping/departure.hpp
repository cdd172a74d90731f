// Moves memory to the host: for a member that asks, for `deft pause --release`, and to park.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include "interpose/scheduling/gpu.hpp"
#include "interpose/swapping/residence.hpp"
#include "support/log.hpp"

namespace deft::swapping {

/// For the swapper's thread.
class Departure {
public:
    explicit Departure(Residence& residence) : residence_(residence) {}

    /// Finds libraries that could reach the driver while the process is stopped. Takes the loader's lock.
    void look_for_bypasses();

    void round();

private:
    void answer(const scheduling::Gpu& gpu);
    void make_room(const scheduling::Gpu& gpu, std::uint32_t asker);
    [[nodiscard]] std::uint64_t shortfall_of(const scheduling::Gpu& gpu, std::uint32_t asker) const;
    [[nodiscard]] bool is_due_to_park();
    bool hand_all_back(const std::function<bool()>& still_wanted);
    bool leave();
    std::uint64_t move_batch(const scheduling::Gpu& gpu, std::uint64_t bytes, std::uint64_t most);
    void refuse_for_a_while();
    void measure_host();
    void measure();

    Residence& residence_;
    std::uint64_t objects_checked_ = 0;
    bool bypassed_ = false;
    std::uint64_t host_room_ = 0;
    std::chrono::nanoseconds host_measured_at_{0};
    std::chrono::nanoseconds refuses_until_{0};
    runtime::CallCount quiet_;
    std::chrono::nanoseconds quiet_since_ = shm::now();
    WarnOnce warn_of_host_;
    WarnOnce warn_of_stop_;
    WarnOnce warn_of_move_;
};

}  // namespace deft::swapping
