#include "support/account.hpp"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>

namespace deft {
namespace {

using Names = std::vector<std::string>;

template <typename Key, typename Record>
using LookUp = int (*)(Key, Record*, char*, std::size_t, Record**);

/// The name in the record of the user or group, if there is one.
template <typename Key, typename Record>
std::optional<std::string> find_name(Key key, LookUp<Key, Record> look_up, char* Record::*name) {
    constexpr std::size_t largest_record = 16U << 20U;  // A group's record lists all its members.
    Record record{};
    Record* found = nullptr;
    std::vector<char> buffer(4096);
    while (look_up(key, &record, buffer.data(), buffer.size(), &found) == ERANGE &&
           buffer.size() < largest_record) {
        buffer.resize(4 * buffer.size());
    }
    return found != nullptr ? std::optional<std::string>(record.*name) : std::nullopt;
}

/// Adds the number, and its name if it has one.
template <typename Id, typename Record>
void add_names(Names& names, Id id, LookUp<Id, Record> look_up, char* Record::*name) {
    names.push_back(std::to_string(id));
    if (auto found = find_name(id, look_up, name)) {
        names.push_back(std::move(*found));
    }
}

std::vector<gid_t> own_groups() {
    std::vector<gid_t> groups(static_cast<std::size_t>(std::max(::getgroups(0, nullptr), 0)));
    groups.resize(
        static_cast<std::size_t>(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0)));
    groups.push_back(::getegid());
    return groups;
}

}  // namespace

Names own_user_names() {
    Names names;
    add_names(names, ::geteuid(), ::getpwuid_r, &passwd::pw_name);
    return names;
}

Names own_group_names() {
    Names names;
    for (const gid_t id : own_groups()) {
        add_names(names, id, ::getgrgid_r, &group::gr_name);
    }
    return names;
}

std::optional<std::uint32_t> own_group_number(const std::string& name) {
    for (const gid_t id : own_groups()) {
        if (std::to_string(id) == name || group_name(id) == name) {
            return id;
        }
    }
    return std::nullopt;
}

std::string group_name(std::uint32_t number) {
    return find_name(number, ::getgrgid_r, &group::gr_name).value_or(std::to_string(number));
}

bool user_exists(const std::string& name) {
    return find_name(name.c_str(), ::getpwnam_r, &passwd::pw_name).has_value();
}

bool group_exists(const std::string& name) {
    return find_name(name.c_str(), ::getgrnam_r, &group::gr_name).has_value();
}

}  // namespace deft
