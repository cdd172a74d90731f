// The thread that keeps this process's reservation on record.
#pragma once

#include <string>

#include "shm/reservations/ledger.hpp"

namespace deft::placement {

/// Notes the reservation, which `ledger` has now, in place of any earlier one. It starts no thread.
/// The caller keeps `ledger` mapped for its lock, but must not touch it again.
void note_reservation(const std::string& dir, shm::ReservationId id, const shm::Ledger& ledger);

/// Once CUDA has started. Does nothing if no reservation was noted.
void start_keeping_reservation();

}  // namespace deft::placement
