#include "config/share_terms.hpp"

#include "support/account.hpp"

namespace deft {
namespace {

using Kind = Audience::Kind;

/// Empty unless the line gives a valid one.
std::optional<double> weight_in(const OwnLine& own) {
    Options parsed;
    if (own.line->name == "DEFT_WEIGHT") {
        apply_default(*own.line, parsed);
    }
    return parsed.weight;
}

AccountKind account_named_by(Kind audience) {
    switch (audience) {
        case Kind::group:
            return AccountKind::group;
        case Kind::user:
            return AccountKind::user;
        case Kind::name_space:
            return AccountKind::name_space;
        default:
            return AccountKind::process;
    }
}

/// A user is in many groups, and often alone in the primary one. So the groups that have terms come first,
/// and of those one with a weight.
std::optional<std::uint32_t> group_with_terms(const std::vector<OwnLine>& lines) {
    const OwnLine* chosen = nullptr;
    for (const OwnLine& own : lines) {
        const bool bounds = own.line->name == "DEFT_MAX_COMPUTE" || own.line->name == "DEFT_MEMORY_QUOTA";
        if (own.audience.kind == Kind::group &&
            (weight_in(own) || (bounds && (chosen == nullptr || !weight_in(*chosen))))) {
            chosen = &own;
        }
    }
    return chosen != nullptr ? own_group_number(chosen->audience.name) : std::nullopt;
}

}  // namespace

bool weighs_account(const OwnLine& own, AccountKind kind) {
    const Kind audience = own.audience.kind;
    // A line for a group also gives each of its users that weight.
    return is_set_by_administrator(kind) && weight_in(own) &&
           (audience == Kind::everybody || account_named_by(audience) == kind ||
            (audience == Kind::group && kind == AccountKind::user));
}

void choose_account(const std::vector<OwnLine>& lines, Options& options) {
    AccountKind kind = AccountKind::process;
    for (const OwnLine& own : lines) {
        kind = weight_in(own) ? account_named_by(own.audience.kind) : kind;
    }
    kind = options.share_by.value_or(kind);
    if (kind == AccountKind::name_space && options.name_space.empty()) {
        kind = AccountKind::user;
    }
    options.shares = {.on = kind != AccountKind::process, .account = kind};
    options.counted_group = group_with_terms(lines);
    for (const OwnLine& own : lines) {
        if (weighs_account(own, kind)) {
            options.shares.account_weight = weight_in(own).value_or(1);
        }
    }
}

void add_own_weight(Options& options) {
    if (ShareTerms& shares = options.shares; options.weight) {
        shares.on = true;
        (is_set_by_administrator(shares.account) ? shares.weight : shares.account_weight) = *options.weight;
    }
}

}  // namespace deft
