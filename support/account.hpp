// Users and groups, by number and by name. A lookup may go over the network.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace deft {

/// The numbers that this process runs as, and their names.
std::vector<std::string> own_user_names();
std::vector<std::string> own_group_names();

/// Of one of this process's groups, which is given by name or number.
std::optional<std::uint32_t> own_group_number(const std::string& name);

/// Its number, if it has no name.
std::string group_name(std::uint32_t number);

bool user_exists(const std::string& name);
bool group_exists(const std::string& name);

}  // namespace deft
