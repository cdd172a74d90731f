#include "config/account.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include "config/job.hpp"
#include "support/account.hpp"
#include "support/hash.hpp"

namespace deft {
namespace {

/// `key` is a number where there is one, since a container may not know the name.
template <typename Key>
Account keyed_account(AccountKind kind, std::string name, const Key& key) {
    return {kind, std::move(name), stable_hash(fmt::format("{} {}", name_of(kind), key))};
}

}  // namespace

Account account_of(AccountKind kind, const Options& options) {
    if (kind == AccountKind::process) {
        return {kind, std::to_string(::getpid()), own_process()};
    }
    if (kind == AccountKind::job) {
        const std::uint64_t job = own_job();
        return {kind, fmt::format("{:016x}", job), job};
    }
    if (kind == AccountKind::group) {
        const std::uint32_t group = options.counted_group.value_or(::getegid());
        return keyed_account(kind, group_name(group), group);
    }
    if (kind == AccountKind::name_space && !options.name_space.empty()) {
        return keyed_account(kind, options.name_space, options.name_space);
    }
    return keyed_account(AccountKind::user, own_user_names().back(), ::geteuid());
}

std::string describe(const Account& account) {
    return fmt::format("{} {}", name_of(account.kind), account.name);
}

}  // namespace deft
