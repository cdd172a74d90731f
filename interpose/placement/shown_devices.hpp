#pragma once

#include <optional>
#include <string>

#include "placement/environment.hpp"
#include "support/process_environment.hpp"

namespace deft::placement {

/// Sets CUDA_VISIBLE_DEVICES while the driver starts. It is put back, so that children make their own choice
/// and no framework meets a UUID that it cannot parse.
/// Only one of these may exist at a time.
class ShownDevices {
public:
    explicit ShownDevices(const std::string& list) : before_(visible_list()) {
        set_variable(visible_variable, list.c_str());
    }
    ~ShownDevices() { set_variable(visible_variable, before_ ? before_->c_str() : nullptr); }
    ShownDevices(const ShownDevices&) = delete;
    ShownDevices& operator=(const ShownDevices&) = delete;

private:
    std::optional<std::string> before_;
};

}  // namespace deft::placement
