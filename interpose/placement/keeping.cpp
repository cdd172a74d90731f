#include "interpose/placement/keeping.hpp"

#include <atomic>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "interpose/runtime/helper_thread.hpp"
#include "support/log.hpp"

namespace deft::placement {
namespace {

constinit std::atomic<shm::ReservationKeeper*> noted{nullptr};

[[noreturn]] void keep(shm::ReservationKeeper& keeper) {
    LogLevel level = LogLevel::warn;
    for (;;) {
        try {
            if (keeper.keep()) {
                log(std::exchange(level, LogLevel::debug),
                    "{} was deleted, replaced, truncated or overwritten while in use; this process has "
                    "recorded its "
                    "reservation again",
                    keeper.path());
            }
        } catch (const std::exception& error) {
            log(std::exchange(level, LogLevel::debug),
                "other processes cannot see this one's reservation: {}", error.what());
        }
        std::this_thread::sleep_for(shm::ReservationKeeper::interval);
    }
}

}  // namespace

void note_reservation(const std::string& dir, shm::ReservationId id, const shm::Ledger& ledger) {
    delete noted.exchange(new shm::ReservationKeeper(dir, id, ledger));
    shm::end_guard(&ledger);  // So that a process that never starts CUDA has no handler of SIGBUS.
}

void start_keeping_reservation() {
    const std::shared_ptr<shm::ReservationKeeper> keeper(noted.exchange(nullptr));
    try {
        if (keeper) {
            runtime::start_helper_thread("deft-ledger", [keeper] { keep(*keeper); });
        }
    } catch (const std::system_error& error) {
        log(LogLevel::warn,
            "cannot start a thread ({}), so this process's reservation would not outlast a damaged ledger; "
            "raise `ulimit -u`",
            error.what());
    }
}

}  // namespace deft::placement
