#include "placement/environment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "support/values.hpp"

namespace deft::placement {
namespace {

constexpr const char* order_variable = "CUDA_DEVICE_ORDER";
constexpr const char* pci_order = "PCI_BUS_ID";
constexpr const char* reservation_variable = "DEFT_RESERVATION";  // ENTRY;GENERATION;FOLDER
constexpr const char* choice_variable = "DEFT_CHOICE";  // CHOICE;KIND;LIST, the last two as they were before.

std::optional<std::string> variable(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::string_view take_field(std::string_view& text) {
    const std::string_view field = text.substr(0, text.find(';'));
    text.remove_prefix(std::min(field.size() + 1, text.size()));
    return field;
}

}  // namespace

std::optional<std::string> visible_list() {
    return variable(visible_variable);
}

policy::Visibility restriction() {
    const std::optional<std::string> list = visible_list();
    const std::string choice = variable(choice_variable).value_or("");
    std::string_view rest = choice;
    if (choice.empty() || list != take_field(rest)) {
        return {list, variable(order_variable) == pci_order};
    }
    const std::string_view kind = take_field(rest);
    return {kind == "unset" ? std::nullopt : std::optional<std::string>(rest), kind == "pci"};
}

std::vector<std::pair<std::string, std::string>> handover(const std::string& dir, shm::ReservationId id,
                                                          const std::string& list) {
    const policy::Visibility before = restriction();
    const char* const order = before.pci_order ? "pci" : "fastest";
    return {{reservation_variable, fmt::format("{};{};{}", id.entry, id.generation, dir)},
            {choice_variable,
             fmt::format("{};{};{}", list, before.list ? order : "unset", before.list.value_or(""))},
            {visible_variable, list},
            {order_variable, pci_order}};
}

std::optional<Inherited> join_inherited() {
    const std::string value = variable(reservation_variable).value_or("");
    std::string_view rest = value;
    const auto entry = parse_count(take_field(rest));
    const auto generation = parse_count(take_field(rest));
    try {
        if (entry && generation) {
            if (auto hold = shm::join_reservation(std::string(rest), {*entry, *generation})) {
                return Inherited{std::move(hold), *entry};
            }
        }
        return std::nullopt;
    } catch (const std::runtime_error&) {
        return std::nullopt;  // The variable has reached another machine or container.
    }
}

}  // namespace deft::placement
