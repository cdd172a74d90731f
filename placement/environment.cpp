#include "placement/environment.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "config/values.hpp"

namespace deft::placement {
namespace {

constexpr const char* order_variable = "CUDA_DEVICE_ORDER";
constexpr const char* pci_order = "PCI_BUS_ID";
constexpr const char* reservation_variable = "DEFT_RESERVATION";  // COUNT;EXCLUSIVE;ENTRY;GENERATION;FOLDER
constexpr const char* choice_variable = "DEFT_CHOICE";  // CHOICE;KIND;LIST, the last two as they were before.

std::string_view take_field(std::string_view& text) {
    const std::string_view field = text.substr(0, text.find(';'));
    text.remove_prefix(std::min(field.size() + 1, text.size()));
    return field;
}

}  // namespace

std::optional<std::string> variable(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

std::optional<std::string> visible_list() {
    return variable(visible_variable);
}

policy::Visibility restriction() {
    const std::optional<std::string> list = visible_list();
    const std::string choice = variable(choice_variable).value_or("");
    std::string_view rest = choice;
    // A batch system copies the variables into a later job, and may give that job the same list.
    if (choice.empty() || list != take_field(rest) || !join_inherited()) {
        return {list, variable(order_variable) == pci_order};
    }
    const std::string_view kind = take_field(rest);
    return {kind == "unset" ? std::nullopt : std::optional<std::string>(rest), kind == "pci"};
}

std::vector<std::pair<std::string, std::string>> handover(const Options& options, shm::ReservationId id,
                                                          const std::string& list) {
    const policy::Visibility before = restriction();
    const char* const order = before.pci_order ? "pci" : "fastest";
    return {{reservation_variable, fmt::format("{};{:d};{};{};{}", options.gpus, options.exclusive, id.entry,
                                               id.generation, options.dir)},
            {choice_variable,
             fmt::format("{};{};{}", list, before.list ? order : "unset", before.list.value_or(""))},
            {visible_variable, list},
            {order_variable, pci_order}};
}

bool asks_for_more(const Options& options) {
    const std::string value = variable(reservation_variable).value_or("");
    std::string_view rest = value;
    const std::uint32_t count = parse_count(take_field(rest)).value_or(0);
    return options.gpus > count || (options.exclusive && take_field(rest) != "1");
}

std::optional<shm::Reservation> join_inherited() {
    const std::string value = variable(reservation_variable).value_or("");
    std::string_view rest = value;
    take_field(rest);
    take_field(rest);
    const auto entry = parse_count(take_field(rest));
    const auto generation = parse_count(take_field(rest));
    try {
        return entry && generation ? shm::join_reservation(std::string(rest), {*entry, *generation})
                                   : std::nullopt;
    } catch (const std::runtime_error&) {
        return std::nullopt;  // The variable has reached another machine or container.
    }
}

}  // namespace deft::placement
