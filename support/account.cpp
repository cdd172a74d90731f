#include "support/account.hpp"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace deft {
namespace {

using Names = std::vector<std::string>;

/// Adds the number, and its name if it has one.
template <typename Entry, typename Id>
void add_names(Names& names, Id id, int (*look_up)(Id, Entry*, char*, std::size_t, Entry**),
               char* Entry::*name) {
    constexpr std::size_t largest_entry = 16U << 20U;  // A group's entry lists all its members.
    names.push_back(std::to_string(id));
    Entry entry{};
    Entry* found = nullptr;
    std::vector<char> buffer(4096);
    while (look_up(id, &entry, buffer.data(), buffer.size(), &found) == ERANGE &&
           buffer.size() < largest_entry) {
        buffer.resize(4 * buffer.size());
    }
    if (found != nullptr) {
        names.emplace_back(entry.*name);
    }
}

}  // namespace

Names own_user_names() {
    Names names;
    add_names(names, ::geteuid(), ::getpwuid_r, &passwd::pw_name);
    return names;
}

Names own_group_names() {
    std::vector<gid_t> groups(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0)));
    groups.resize(
        static_cast<std::size_t>(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0)));
    groups.push_back(::getegid());
    Names names;
    for (const gid_t id : groups) {
        add_names(names, id, ::getgrgid_r, &group::gr_name);
    }
    return names;
}

}  // namespace deft
