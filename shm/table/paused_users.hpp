// A paused user has an empty file among the tables, so that processes which start later are paused too.
// It counts only if root or that user has made it.
#pragma once

#include <cstdint>
#include <string>

namespace deft::shm {

enum class PausedBy : std::uint8_t { nobody, user, root };

PausedBy who_paused(const std::string& dir, std::uint32_t uid);

/// Throws std::runtime_error.
void mark_user(const std::string& dir, std::uint32_t uid, bool paused);

}  // namespace deft::shm
