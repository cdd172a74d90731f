// Whom this process runs as, by number and by name. A lookup may go over the network.
#pragma once

#include <string>
#include <vector>

namespace deft {

std::vector<std::string> own_user_names();
std::vector<std::string> own_group_names();

}  // namespace deft
