#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <vector>

#include "placement/environment.hpp"
#include "support/process_environment.hpp"

namespace deft::placement {

/// Sets CUDA_VISIBLE_DEVICES while the driver starts. It is put back, so that children make their own choice
/// and no framework meets a UUID that it cannot parse.
///
/// Adding a variable with setenv may free the array that another thread's getenv is reading. So the
/// environment is copied, and the copy is never freed.
class ShownDevices {
public:
    explicit ShownDevices(const std::string& list) : before_(visible_list()) {
        if (!before_) {
            auto* const copy = new std::vector<char*>;
            for (char** entry = current_environment(); entry != nullptr && *entry != nullptr; ++entry) {
                copy->push_back(*entry);
            }
            static constinit char placeholder[] = "CUDA_VISIBLE_DEVICES=";
            copy->insert(copy->end(), {placeholder, nullptr});
            publish_environment(copy->data());
        }
        ::setenv(visible_variable, list.c_str(),
                 1);  // NOLINT: it replaces one pointer, and `copy` is in use.
    }

    ~ShownDevices() {
        if (before_) {
            ::setenv(visible_variable, before_->c_str(), 1);
        } else {
            ::unsetenv(visible_variable);
        }
    }
    ShownDevices(const ShownDevices&) = delete;
    ShownDevices& operator=(const ShownDevices&) = delete;

private:
    std::optional<std::string> before_;
};

}  // namespace deft::placement
