// The tables that this process has joined. It is one member of each, however many programming interfaces it
// uses on that GPU, or one of them could hold the other.
#pragma once

#include <cstdint>
#include <functional>

#include "scheduler/member.hpp"

namespace deft::runtime {

enum class Interface : std::uint8_t { cuda, opencl };

using MakeBackend = std::function<scheduler::Backend&(scheduler::Member&)>;

/// Joins the GPU's table if need be, and gives the member the back end that `make` returns. Call it once for
/// each GPU and interface, after that interface's driver has started. Both live until the process ends. If
/// the process cannot join, this warns and does not call `make`.
void join(const scheduler::GpuDescription& gpu, const Accounts& accounts, Interface interface,
          const MakeBackend& make);

}  // namespace deft::runtime
