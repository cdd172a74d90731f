// Where the tables are without DEFT_DIR, and the usage record without DEFT_USAGE_DIR.
#pragma once

namespace deft {

inline constexpr const char* system_table_dir = "/run/deft";  ///< If it exists.
inline constexpr const char* fallback_table_dir = "/dev/shm/deft";
inline constexpr const char* system_usage_dir = "/var/lib/deft";  ///< If it exists, and with those two.
inline constexpr const char* usage_folder_name = "usage";         ///< Otherwise, in the tables' folder.

}  // namespace deft
