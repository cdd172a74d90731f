#pragma once

#include <algorithm>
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
/// environment is copied, and the copy is never freed. Only one of these may exist at a time.
class ShownDevices {
public:
    explicit ShownDevices(const std::string& list) : before_(visible_list()) {
        if (!before_) {
            add_placeholder();
        }
        ::setenv(visible_variable, list.c_str(), 1);  // It only replaces one pointer.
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
    /// A program may retry cuInit without end, so the place that unsetenv left in the last copy is used
    /// again.
    static void add_placeholder() {
        static constinit char placeholder[] = "CUDA_VISIBLE_DEVICES=";
        static constinit std::vector<char*>* copy = nullptr;
        if (copy == nullptr || copy->data() != current_environment()) {
            copy = new std::vector<char*>;
            for (char** entry = current_environment(); entry != nullptr && *entry != nullptr; ++entry) {
                copy->push_back(*entry);
            }
            copy->insert(copy->end(), {nullptr, nullptr});
        }
        *std::ranges::find(*copy, nullptr) = placeholder;
        publish_environment(copy->data());
    }

    std::optional<std::string> before_;
};

}  // namespace deft::placement
