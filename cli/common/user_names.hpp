#pragma once

#include <pwd.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace deft::cli {

/// Asks once for each user, since a look-up may cross the network.
class UserNames {
public:
    /// Empty if the uid has no name here.
    const std::optional<std::string>& of(std::uint32_t uid) {
        const auto [known, is_new] = names_.try_emplace(uid);
        if (const passwd* entry = is_new ? getpwuid(uid) : nullptr) {
            known->second = entry->pw_name;
        }
        return known->second;
    }

private:
    std::map<std::uint32_t, std::optional<std::string>> names_;
};

}  // namespace deft::cli
