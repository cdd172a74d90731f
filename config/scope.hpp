// Whom a line of the file of defaults is for: the part of NAME.scope=value after the first dot.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace deft {

/// Everybody, a group, a user or a Kubernetes namespace.
struct Audience {
    /// From the least specific to the most.
    enum class Kind : std::uint8_t { everybody, group, user, name_space };

    Kind kind = Kind::everybody;
    std::string name;  ///< Or a number.
};

/// Reads "user.alice,bob", "group.staff" and "namespace.web", and the "@staff", "%staff" and "*" of
/// limits.conf and sudoers. An empty scope is for everybody. Gives nothing for a scope that it cannot read.
std::vector<Audience> parse_scope(std::string_view scope);

/// False only for a user or group that the system does not know. A number needs no account.
bool exists(const Audience& audience);

/// Tells whether this process belongs to an audience, and looks its names up only when it needs them.
class OwnAccounts {
public:
    explicit OwnAccounts(std::string name_space) : name_space_(std::move(name_space)) {}

    bool belongs_to(const Audience& audience);

private:
    std::string name_space_;
    std::vector<std::string> users_;
    std::vector<std::string> groups_;
};

}  // namespace deft
