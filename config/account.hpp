// An account is what shares, limits and quotas are counted by.
#pragma once

#include <cstdint>
#include <string>

#include "config/options.hpp"

namespace deft {

struct Account {
    AccountKind kind = AccountKind::process;
    std::string name;
    std::uint64_t id = 0;  ///< Equal in all its processes, also across containers.
};

/// This process's account of that kind. Outside Kubernetes, a namespace's is the user's. It may look names
/// up.
Account account_of(AccountKind kind, const Options& options);

inline Account share_account(const Options& options) {
    return account_of(options.shares.account, options);
}

/// For DEFT_MEMORY_QUOTA and DEFT_MAX_COMPUTE.
inline Account quota_account(const Options& options) {
    return account_of(options.share_by.value_or(AccountKind::user), options);
}

/// All that the scheduler needs. Look them up before taking a lock, since the name service may load a
/// library.
struct Accounts {
    Account share;
    Account limited;
    Account user;

    explicit Accounts(const Options& options)
        : share(share_account(options)),
          limited(quota_account(options)),
          user(account_of(AccountKind::user, options)) {}
};

/// As in "user alice". The name is not made safe to show.
std::string describe(const Account& account);

}  // namespace deft
