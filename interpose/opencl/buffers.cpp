#include "interpose/opencl/buffers.hpp"

#include <algorithm>
#include <map>
#include <memory>
#include <thread>

#include "interpose/memory/room.hpp"
#include "interpose/opencl/device.hpp"
#include "interpose/opencl/identity.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "support/per_process.hpp"

namespace deft::opencl {
namespace {

using Charges = std::vector<memory::SharedCharge>;

struct SharedMemory : Locked<std::map<const void*, Charges>> {};

memory::Device* counted_device(cl_device_id handle, memory::Counting counting) {
    memory::Cap* const cap = memory::Cap::get(counting);
    const auto identity = cap != nullptr ? identify_if_managed(handle) : std::nullopt;
    if (!identity) {
        return nullptr;
    }
    const auto total =
        info<cl_ulong>(vendor_of(handle).clGetDeviceInfo, identity->device, CL_DEVICE_GLOBAL_MEM_SIZE);
    return &cap->device(memory::SharedDevice::of(identity->uuid, total));
}

memory::SharedCharge charge_on(memory::Device& device, std::uint64_t bytes) {
    // A buffer that the program has released may live on in an event that Deft still keeps, and the vendor
    // may tell of its end on another thread, a little later.
    for (int tries = 0; tries < 20 && bytes <= device.budget.limit(); ++tries) {
        if (memory::SharedCharge charge = device.budget.charge(bytes)) {
            return charge;
        }
        for (Device* each : passing_through() ? std::vector<Device*>() : Device::all()) {
            each->progress();
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return memory::ask_for_managed(device, bytes).charge;
}

/// Gives the charges to `keep`, if they all fit.
template <typename Keep>
bool charge_in(cl_context context, std::uint64_t bytes, const Keep& keep) try {
    Charges charges;
    for (auto* handle :
         list_info<cl_device_id>(vendor_of(context).clGetContextInfo, context, CL_CONTEXT_DEVICES)) {
        memory::Device* const device = counted_device(handle, memory::Counting::counted);
        // Sub-devices share their parent's memory.
        const auto is_there = [device](const auto& charge) { return charge->is_against(device->budget); };
        if (device != nullptr && std::ranges::none_of(charges, is_there) &&
            charges.emplace_back(charge_on(*device, bytes)) == nullptr) {
            return false;
        }
    }
    if (!charges.empty()) {
        keep(std::move(charges));
    }
    return true;
} catch (const std::exception&) {
    return !memory::Cap::fails_without_host_memory();
}

}  // namespace

bool admit_memory(cl_context context, cl_mem memory) {
    const cl_icd_dispatch& vendor = vendor_of(context);
    if (info<cl_mem>(vendor.clGetMemObjectInfo, memory, CL_MEM_ASSOCIATED_MEMOBJECT) != nullptr) {
        return true;  // It is a view of a buffer that counts already.
    }
    const auto bytes = info<std::size_t>(vendor.clGetMemObjectInfo, memory, CL_MEM_SIZE);
    return charge_in(context, bytes, [&](Charges charges) {
        const auto drop = [](cl_mem /*memory*/, void* kept) { delete static_cast<Charges*>(kept); };
        auto* const kept = new Charges(std::move(charges));
        if (vendor.clSetMemObjectDestructorCallback(memory, drop, kept) != CL_SUCCESS) {
            delete kept;
            throw std::bad_alloc();  // The only cause, for an object that is valid.
        }
    });
}

bool admit_shared_memory(cl_context context, const void* address, std::uint64_t bytes) {
    return charge_in(context, bytes, [address](Charges charges) {
        per_process<SharedMemory>().with([&](auto& all) { all[address].swap(charges); });
    });
}

void forget_shared_memory(const void* address) {
    guarded([address] {
        per_process<SharedMemory>().with([address](auto& all) { return all.extract(address); });
    });
}

std::uint64_t memory_limit_on(cl_device_id device) {
    std::uint64_t limit = UINT64_MAX;
    guarded([&] {
        if (const memory::Device* const counted = counted_device(device, memory::Counting::ignored)) {
            limit = counted->budget.limit();
        }
    });
    return limit;
}

}  // namespace deft::opencl
