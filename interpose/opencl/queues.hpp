// The program's command queues. Deft turns profiling on in those that it schedules, and hides that.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "interpose/opencl/device.hpp"

namespace deft::opencl {

using QueueProperties = std::vector<cl_queue_properties>;

/// Takes the queue that the program has asked for, and returns the one to give it. `create` makes a twin with
/// these flags.
cl_command_queue adopt_queue(cl_command_queue made,
                             const std::function<cl_command_queue(cl_command_queue_properties)>& create);

/// Call after a retain with 1, and before a release with -1.
void count_reference(cl_command_queue handle, int change);

/// Null if it is not scheduled, or the program has released it.
std::shared_ptr<Queue> find_queue(cl_command_queue handle);

/// The same for a handle that must be alive, which may be one that an extension's function has made.
std::shared_ptr<Queue> find_or_adopt_queue(cl_command_queue handle);

/// The CL_QUEUE_PROPERTIES_ARRAY that the program must see. Empty unless Deft has turned profiling on.
std::optional<QueueProperties> properties_asked_for(cl_command_queue handle);

}  // namespace deft::opencl
