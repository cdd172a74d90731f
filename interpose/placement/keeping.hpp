// The thread that keeps this process's reservation on record.
#pragma once

#include "shm/reservations/ledger.hpp"

namespace deft::placement {

/// Holds it until the process ends, and notes it in place of any earlier one. It starts no thread.
void note_reservation(shm::Reservation&& reservation);

/// Once CUDA has started. Does nothing if no reservation was noted.
void start_keeping_reservation();

}  // namespace deft::placement
