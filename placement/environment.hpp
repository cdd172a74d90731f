// The variables through which `deft run` hands its choice to the command and its children.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "config/options.hpp"
#include "policy/visibility.hpp"
#include "shm/reservations/ledger.hpp"

namespace deft::placement {

inline constexpr const char* visible_variable = "CUDA_VISIBLE_DEVICES";

std::optional<std::string> variable(const char* name);

/// CUDA_VISIBLE_DEVICES as it stands.
std::optional<std::string> visible_list();

/// The devices that a new choice is limited to. This is CUDA_VISIBLE_DEVICES, unless `deft run` set it for a
/// reservation that still lasts: then it is the value that `deft run` found.
policy::Visibility restriction();

/// The variables for a command that shares reservation `id`, on the devices in `list`.
std::vector<std::pair<std::string, std::string>> handover(const Options& options, shm::ReservationId id,
                                                          const std::string& list);

/// More devices, or exclusive ones, than the `deft run` above this process asked for.
bool asks_for_more(const Options& options);

/// Joins the reservation that the environment names, unless it has ended.
std::optional<shm::Reservation> join_inherited();

}  // namespace deft::placement
