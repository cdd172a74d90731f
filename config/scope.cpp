#include "config/scope.hpp"

#include <algorithm>
#include <optional>

#include "config/values.hpp"
#include "support/account.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

/// `list_kind` is what the word before the list says, if there is one.
std::optional<Audience> parse_audience(std::string_view name, std::optional<Audience::Kind> list_kind) {
    if (name == "*") {
        return Audience{};
    }
    if (name.starts_with('@') || name.starts_with('%')) {
        list_kind = Audience::Kind::group;
        name.remove_prefix(1);
    }
    if (name.empty() || !list_kind) {
        return std::nullopt;
    }
    return Audience{*list_kind, std::string(name)};
}

}  // namespace

std::vector<Audience> parse_scope(std::string_view scope) {
    if (scope.empty()) {
        return {Audience{}};
    }
    std::optional<Audience::Kind> list_kind;
    if (const std::size_t dot = scope.find('.'); dot != std::string_view::npos) {
        const std::string word = lower_case(scope.substr(0, dot));
        for (const auto& [name, kind] :
             {std::pair("user", Audience::Kind::user), std::pair("group", Audience::Kind::group),
              std::pair("namespace", Audience::Kind::name_space)}) {
            if (word == name || word == std::string(name) + 's') {
                list_kind = kind;
                scope.remove_prefix(dot + 1);
            }
        }
    }
    std::vector<Audience> audiences;
    for (const std::string_view name : split(scope, ',')) {
        auto audience = parse_audience(bare_value(name), list_kind);
        if (!audience) {
            return {};
        }
        audiences.push_back(std::move(*audience));
    }
    return audiences;
}

bool exists(const Audience& audience) {
    if (audience.kind == Audience::Kind::everybody || audience.kind == Audience::Kind::name_space ||
        parse_count(audience.name)) {
        return true;
    }
    return audience.kind == Audience::Kind::user ? user_exists(audience.name) : group_exists(audience.name);
}

bool OwnAccounts::belongs_to(const Audience& audience) {
    if (audience.kind == Audience::Kind::everybody) {
        return true;
    }
    if (audience.kind == Audience::Kind::name_space) {
        return lower_case(audience.name) == name_space_;  // Kubernetes allows no capitals.
    }
    const bool is_user = audience.kind == Audience::Kind::user;
    std::vector<std::string>& names = is_user ? users_ : groups_;
    if (names.empty()) {
        names = is_user ? own_user_names() : own_group_names();
    }
    return std::ranges::find(names, audience.name) != names.end();
}

}  // namespace deft
