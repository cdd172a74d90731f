// The steps that all routes share: charge before the driver allocates, and let go after it has freed.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/memory/cap.hpp"
#include "interpose/memory/room.hpp"
#include "interpose/runtime/contexts.hpp"

namespace deft::memory {

template <typename Handle>
std::uint64_t id_of(Handle handle) {
    if constexpr (std::is_pointer_v<Handle>) {
        return reinterpret_cast<std::uintptr_t>(handle);
    } else {
        return handle;
    }
}

/// Answers a request that does not fit. Only the driver knows its error for a wrong argument, so a request
/// in doubt goes to it after all, and is undone should it succeed.
template <typename Handle, typename Undo>
CUresult refuse(bool in_doubt, const DriverCall& call, Handle* out, Undo& undo) {
    if (out == nullptr) {
        return call();
    }
    if (in_doubt) {
        if (const CUresult result = call(); result != CUDA_SUCCESS) {
            return result;
        }
        const driver::Scope scope(driver::current_context());
        undo(*out);
    }
    *out = {};
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/// Makes a call that has been charged for, and files the charge under what it gives.
template <typename Handle>
CUresult admit(Cap& cap, const DriverCall& call, Kind kind, const Handle* out, SharedCharge charge,
               Owner owner = no_owner) {
    Holdings::Record record = Holdings::prepare(std::move(charge), owner);
    const CUresult result = call();
    if (result == CUDA_SUCCESS && out != nullptr) {
        cap.holdings.add(kind, id_of(*out), std::move(record));
    }
    return result;
}

/// For memory that dies with the calling thread's context. `in_doubt` is asked only if it does not fit.
template <typename Handle, typename Doubt, typename Undo>
CUresult allocate_in_context(Cap& cap, const DriverCall& call, Kind kind, Handle* out, std::uint64_t bytes,
                             const Doubt& in_doubt, Undo& undo, bool managed = false) {
    const auto context = bytes != 0 ? contexts::find(driver::current_context()) : std::nullopt;
    Device* const device = context ? cap.device(context->device) : nullptr;
    if (!context || device == nullptr) {
        return call();
    }
    if (Grant grant = managed ? ask_for_managed(*device, bytes) : ask_for(*device, bytes); grant.charge) {
        return admit(cap, call, kind, out, std::move(grant.charge), context->owner);
    }
    return refuse(in_doubt(), call, out, undo);
}

/// Makes the call that frees what was taken.
inline CUresult give_back(Cap& cap, const DriverCall& call, Holdings::Taken taken) {
    Holdings::set_leaving(taken, true);
    const CUresult result = call();
    if (result != CUDA_SUCCESS) {
        Holdings::set_leaving(taken, false);
        cap.holdings.put_back(std::move(taken));
    }
    return result;
}

}  // namespace deft::memory
