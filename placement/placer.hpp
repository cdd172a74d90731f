// Picking and reserving devices, for the library and for `deft run`.
#pragma once

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "config/options.hpp"
#include "policy/visibility.hpp"
#include "shm/reservations/ledger.hpp"
#include "support/nvml.hpp"

namespace deft::placement {

/// The devices asked for cannot be had. Any other exception is a fault, after which a process may run
/// unplaced.
struct Refusal : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// CUDA_VISIBLE_DEVICES allows none, or the machine has none.
struct NoDevice : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Placement {
    std::unique_ptr<shm::Claimant> reservation;
    std::vector<Device> devices;
    policy::Selection chosen;
};

struct Applicant {
    std::string program;
    bool with_children = false;
    std::function<void(const std::string&)> warn;
};

/// Waits as long as the options say.
Placement place(const Nvml& nvml, const Options& options, const Applicant& applicant);

/// A warning if the options ask for something that only placement gives, and not for placement.
std::optional<std::string> needs_placement(const Options& options);

}  // namespace deft::placement
