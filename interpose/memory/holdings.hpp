// The charges that the application's pointers and handles keep alive. No CUDA; any thread may call.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "interpose/memory/budget.hpp"

namespace deft::memory {

/// Each kind has identifiers of its own.
enum class Kind : std::uint8_t { pointer, array, mipmapped_array, executable, handle, mapping };

/// The serial of the context with which a holding dies.
using Owner = std::uint64_t;
inline constexpr Owner no_owner = 0;

class Holdings {
    struct Holding {
        SharedCharge charge;
        Owner owner = no_owner;
        std::uint64_t length = 0;  ///< Of a mapping.
        std::uint64_t part = 0;    ///< Of an executable graph: the node of a child graph, or 0 for the whole.
    };

public:
    /// Holdings are taken out before the driver frees them, since another thread may get the same identifier
    /// as soon as it has. They count until this is dropped.
    using Taken = std::multimap<std::pair<Kind, std::uint64_t>, Holding>;

    /// The record of a holding. Only making it can fail, so that is done before the driver's call.
    using Record = Taken::node_type;
    static Record prepare(SharedCharge charge = nullptr, Owner owner = no_owner, std::uint64_t part = 0);

    void add(Kind kind, std::uint64_t id, Record record);

    /// Virtual memory lives while any reference to its handle, or any mapping of it, does. Both ignore memory
    /// that was never added, such as imported memory.
    void map(std::uint64_t address, std::uint64_t length, std::uint64_t handle, Record record);
    void retain(std::uint64_t handle, std::uint64_t mapped_address, Record record);

    std::vector<SharedCharge> charges_of_executable(std::uint64_t id, std::uint64_t part);

    /// Of a handle, one reference.
    Taken take(Kind kind, std::uint64_t id);
    Taken take_mappings(std::uint64_t address, std::uint64_t length);
    Taken take_owned_by(Owner owner);
    void put_back(Taken taken);

    /// Charge::set_leaving(), for those that no other holding keeps alive.
    static void set_leaving(const Taken& taken, bool leaving);

private:
    std::mutex mutex_;
    Taken all_;
};

}  // namespace deft::memory
