// Where the tables are without DEFT_DIR.
#pragma once

namespace deft {

inline constexpr const char* system_table_dir = "/run/deft";  ///< If it exists.
inline constexpr const char* fallback_table_dir = "/dev/shm/deft";

}  // namespace deft
