// Users and groups, by number and by name. A lookup may go over the network.
#pragma once

#include <string>
#include <vector>

namespace deft {

/// The numbers that this process runs as, and their names.
std::vector<std::string> own_user_names();
std::vector<std::string> own_group_names();

bool user_exists(const std::string& name);
bool group_exists(const std::string& name);

}  // namespace deft
