#include "interpose/lean/modules.hpp"

#include <exception>
#include <map>
#include <vector>

#include "interpose/driver/api.hpp"
#include "interpose/lean/stacks.hpp"
#include "support/file.hpp"
#include "support/locked.hpp"
#include "support/log.hpp"
#include "support/per_process.hpp"

namespace deft::lean {
namespace {

struct Verdict {
    const void* unread_image = nullptr;
    Risk risk = nullptr;
    std::uint64_t context = 0;  ///< The serial of the context with which it ends. A library has none.
    Module part_of = nullptr;   ///< The library whose module it is.
    bool has_parts = false;
};

using Verdicts = std::map<Module, Verdict>;

Locked<Verdicts>& verdicts() {
    return per_process<Locked<Verdicts>>();
}

void record(Module module, Kind kind, Verdict verdict) {
    if (kind == Kind::module) {
        const auto context = contexts::find(driver::current_context());
        if (!context) {
            return;
        }
        verdict.context = context->owner;
    }
    verdicts().with([&](Verdicts& all) {
        all.insert_or_assign(module, verdict);
        if (const auto library = all.find(verdict.part_of); library != all.end()) {
            library->second.has_parts = true;
        }
    });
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

/// A module for which this fails stays unknown, and so gets the full stack. So does one that is used at exit.
template <typename Action>
void if_lean(Action action) {
    try {
        if (!contexts::closed() && wanted()) {
            action();
        }
    } catch (const std::exception& error) {
        log_line(LogLevel::debug, error.what());
    }
}

}  // namespace

void loaded(Module module, Kind kind, const void* image, bool preserved) {
    unloading(module);  // The handle may be that of one whose context another thread is just ending.
    if_lean([&] {
        record(module, kind, preserved ? Verdict{image} : Verdict{nullptr, risk_in(image_at(image))});
    });
}

void loaded_from_file(Module module, Kind kind, const char* path) {
    unloading(module);
    if_lean([&] { record(module, kind, {nullptr, risk_in(read_file(path, 1U << 30U).value_or(""))}); });
}

void unloading(Module module) {
    if_lean([module] {
        verdicts().with([module](Verdicts& all) {
            if (const auto known = all.extract(module); known && known.mapped().has_parts) {
                std::erase_if(all, [module](const auto& each) { return each.second.part_of == module; });
            }
        });
    });
}

void forget_modules_of(const contexts::Context& ended) {
    if_lean([serial = ended.life.serial()] {
        verdicts().with([serial](Verdicts& all) {
            std::erase_if(all, [serial](const auto& each) { return each.second.context == serial; });
        });
    });
}

CUresult about_to_use(Module module) {
    Risk risk = "a module was loaded in a way that Deft does not see";
    if_lean([&] {
        const Verdict known = verdicts().with([&](const Verdicts& all) {
            const auto found = all.find(module);
            return found != all.end() ? found->second : Verdict{nullptr, risk};
        });
        risk = known.unread_image != nullptr ? risk_in(image_at(known.unread_image)) : known.risk;
        if (known.unread_image != nullptr) {
            verdicts().with([&](Verdicts& all) {
                if (const auto found = all.find(module); found != all.end()) {
                    found->second.unread_image = nullptr;
                    found->second.risk = risk;
                }
            });
        }
    });
    // Also if the process is not lean: it may yet set the variable, before its first context.
    return risk != nullptr ? need_full_stack(risk) : CUDA_SUCCESS;
}

void covered(Module module, Module library) {
    if_lean([&] { record(module, Kind::module, {.part_of = library}); });
}

}  // namespace deft::lean
