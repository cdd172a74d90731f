// Gates take room in the driver's launch queues, so Deft uses them only where it can make those longer.
#pragma once

namespace deft {

/// Why the queues cannot be made longer under this driver and environment, with any fix; null if they can.
const char* obstacle_to_longer_queues(int driver_version);

/// Makes them four times as long. Call it before the driver starts.
void ask_for_longer_queues();

}  // namespace deft
