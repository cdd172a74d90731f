#include "interpose/opencl/identity.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "interpose/runtime/settings.hpp"
#include "predictor/kernel_profile.hpp"
#include "support/uuid_text.hpp"

namespace deft::opencl {

Identity identify(cl_device_id device) {
    const cl_icd_dispatch& vendor = vendor_of(device);
    while (auto* const parent = info<cl_device_id>(vendor.clGetDeviceInfo, device, CL_DEVICE_PARENT_DEVICE)) {
        device = parent;
    }
    auto* const platform = info<cl_platform_id>(vendor.clGetDeviceInfo, device, CL_DEVICE_PLATFORM);
    std::array<cl_device_id, 128> all{};
    vendor.clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, all.size(), all.data(), nullptr);
    const auto number = static_cast<int>(std::ranges::find(all, device) - all.begin());
    std::string model = text_info(vendor.clGetDeviceInfo, device, CL_DEVICE_NAME);

    using Uuid = std::array<char, CL_UUID_SIZE_KHR>;
    auto uuid = info<Uuid>(vendor.clGetDeviceInfo, device, CL_DEVICE_UUID_KHR);
    const bool has_uuid = uuid != Uuid{};
    if (!has_uuid) {
        const auto key =
            predictor::key_of_text(text_info(vendor.clGetPlatformInfo, platform, CL_PLATFORM_NAME) + model);
        uuid = std::bit_cast<Uuid>(std::array{predictor::combine(key, static_cast<unsigned>(number)), key});
    }
    return {device, number, std::move(model), uuid_text(uuid), has_uuid};
}

std::optional<Identity> identify_if_managed(cl_device_id device) {
    const Options& options = settings();
    const auto type = info<cl_device_type>(vendor_of(device).clGetDeviceInfo, device, CL_DEVICE_TYPE);
    // Nobody expects a priority on the GPU to hold work on the CPU, which the kernel schedules already.
    const bool is_wanted = (type & (CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR)) != 0;
    if (options.mode == Mode::off || type == 0 || !(is_wanted || options.all_opencl_devices)) {
        return std::nullopt;
    }
    Identity identity = identify(device);
    if (identity.has_uuid || options.all_opencl_devices) {
        return identity;
    }
    if (static constinit WarnOnce warn; !warn.has_warned()) {
        warn(
            "the OpenCL device {} is neither scheduled nor capped, since its driver gives it no UUID; "
            "upgrade "
            "the driver, or set DEFT_OPENCL_DEVICES=all in every process that shares it",
            identity.model);
    }
    return std::nullopt;
}

}  // namespace deft::opencl
