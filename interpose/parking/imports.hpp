#pragma once

namespace deft::parking {

/// Throws std::runtime_error if a loaded object is linked to a driver function that Deft does not export,
/// such as one newer than its headers: that call would not wake the process. Takes the loader's lock.
void check_imports();

}  // namespace deft::parking
