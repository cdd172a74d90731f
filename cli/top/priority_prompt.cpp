#include "cli/top/priority_prompt.hpp"

#include "cli/common/ownership.hpp"
#include "cli/common/selection.hpp"
#include "config/option_table.hpp"
#include "config/values.hpp"

namespace deft::cli::top {
namespace {

const Process& changeable(const ProcessUse& process) {
    if (!process.under_deft) {
        throw std::runtime_error("this process has no priority; start it with deft run");
    }
    require_ownership(*process.under_deft, shm::Setting::priority);
    return *process.under_deft;
}

bool same_process(const shm::MemberInfo& a, const shm::MemberInfo& b) {
    return a.pid == b.pid && a.pid_namespace == b.pid_namespace && a.uid == b.uid && a.name == b.name;
}

}  // namespace

PriorityPrompt::PriorityPrompt(const ProcessUse& process) : target_(changeable(process)) {}

void PriorityPrompt::type(char letter) {
    if (constexpr std::size_t longest = 10; typed_.size() < longest) {
        typed_ += letter;
    }
}

void PriorityPrompt::erase() {
    typed_.resize(typed_.empty() ? 0 : typed_.size() - 1);
}

std::string PriorityPrompt::text() const {
    return fmt::format("Priority for {}: {}_", describe(target_), typed_);
}

std::string PriorityPrompt::apply(const Usage& usage, const Ceilings& ceilings) const {
    if (bare_value(typed_).empty()) {
        return "";
    }
    Options options;
    if (const auto error = apply_option(*find_option("DEFT_PRIORITY"), "The priority", typed_, options)) {
        throw std::runtime_error(*error);
    }
    const auto lowered = limit_priority(options.priority, ceilings);
    bool changed = false;
    for (const DeviceUse& device : usage.devices) {
        for (const ProcessUse& process : device.processes) {
            if (const shm::MemberInfo* member = process.member();
                member != nullptr && same_process(*member, target_.member)) {
                shm::change_member(device.table, *member, [&](const shm::MemberInfo& present) {
                    const Process now{present, target_.identity, target_.user};
                    changed |=
                        shm::set_terms(device.table, present, claim_settings(now, shm::Setting::priority)) &&
                        shm::set_priority(device.table, present, options.priority);
                });
            }
        }
    }
    if (!changed) {
        throw std::runtime_error(describe(target_) + " has ended");
    }
    return lowered.value_or(
        fmt::format("{}: priority {} -> {}", describe(target_), target_.member.priority, options.priority));
}

}  // namespace deft::cli::top
