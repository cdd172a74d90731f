#include "interpose/placement/keeping.hpp"

#include <atomic>
#include <stdexcept>
#include <thread>
#include <utility>

#include "interpose/runtime/helper_thread.hpp"
#include "support/log.hpp"

namespace deft::placement {
namespace {

/// No keeper is ever freed, since that would end its reservation.
constinit std::atomic<shm::ReservationKeeper*> noted{nullptr};

void keep(shm::ReservationKeeper& keeper) {
    static constinit WarnOnce warn;
    try {
        if (keeper.keep()) {
            warn(
                "{} was deleted, replaced, truncated or overwritten while in use; this process has "
                "recorded its reservation again",
                keeper.path());
        }
    } catch (const std::exception& error) {
        warn("other processes cannot see this one's reservation: {}", error.what());
    }
}

}  // namespace

void note_reservation(shm::Reservation&& reservation) {
    noted = new shm::ReservationKeeper(std::move(reservation));
}

void start_keeping_reservation() {
    try {
        if (shm::ReservationKeeper* const keeper = noted.exchange(nullptr)) {
            keep(*keeper);  // Here, so that the new thread begins asleep, with SIGBUS blocked.
            runtime::start_helper_thread_with_bus_blocked("deft-ledger", [keeper] {
                for (;;) {
                    std::this_thread::sleep_for(shm::ReservationKeeper::interval);
                    keep(*keeper);
                }
            });
        }
    } catch (const std::runtime_error& error) {
        log(LogLevel::warn, "this process's reservation would not outlast a damaged ledger: {}",
            error.what());
    }
}

}  // namespace deft::placement
