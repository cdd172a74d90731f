#include "interpose/lean/modules.hpp"

#include <exception>
#include <map>
#include <vector>

#include "interpose/driver/api.hpp"
#include "interpose/lean/stacks.hpp"
#include "interpose/runtime/settings.hpp"
#include "support/file.hpp"
#include "support/locked.hpp"
#include "support/per_process.hpp"

namespace deft::lean {
namespace {

struct Verdict {
    const void* unread_image = nullptr;
    Risk risk = nullptr;
    Module part_of = nullptr;  ///< The library whose module it is.
};

Locked<std::map<Module, Verdict>>& verdicts() {
    return per_process<Locked<std::map<Module, Verdict>>>();
}

void record(Module module, Verdict verdict) {
    verdicts().with([&](auto& all) { all.insert_or_assign(module, verdict); });
}

Risk risk_in(std::string_view image) {
    int count = 0;
    driver::device_count(&count);
    std::vector<Capability> devices;
    for (CUdevice device = 0; device < count; ++device) {
        const int major = driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
        const int minor = driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
        devices.push_back(static_cast<Capability>(major * 10 + minor));
    }
    return risk_in_image(image, devices);
}

/// A module for which this fails stays unknown, and so gets the full stack.
template <typename Action>
void if_lean(Action action) {
    try {
        if (wanted()) {
            action();
        }
    } catch (const std::exception& error) {
        log_line(LogLevel::debug, error.what());
    }
}

}  // namespace

void loaded(Module module, const void* image, bool preserved) {
    unloading(module);  // The handle may be that of one which ended with its context.
    if_lean([&] { record(module, preserved ? Verdict{image} : Verdict{nullptr, risk_in(image_at(image))}); });
}

void loaded_from_file(Module module, const char* path) {
    unloading(module);
    if_lean([&] { record(module, {nullptr, risk_in(read_file(path, 1U << 30U).value_or(""))}); });
}

void unloading(Module module) {
    if_lean([module] {
        verdicts().with([module](auto& all) {
            all.erase(module);
            std::erase_if(all, [module](const auto& each) { return each.second.part_of == module; });
        });
    });
}

CUresult about_to_use(Module module) {
    Risk risk = "a module was loaded in a way that Deft does not see";
    if_lean([&] {
        const Verdict known = verdicts().with([&](const auto& all) {
            const auto found = all.find(module);
            return found != all.end() ? found->second : Verdict{nullptr, risk};
        });
        risk = known.unread_image != nullptr ? risk_in(image_at(known.unread_image)) : known.risk;
        if (known.unread_image != nullptr) {
            record(module, {nullptr, risk});
        }
    });
    // Also if the process is not lean: it may yet set the variable, before its first context.
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    guarded([&] { result = risk != nullptr ? need_full_stack(risk) : CUDA_SUCCESS; });
    return result;
}

void covered(Module module, Module library) {
    if_lean([&] { record(module, {nullptr, nullptr, library}); });
}

}  // namespace deft::lean
