#include "interpose/memory/holdings.hpp"

#include <iterator>

namespace deft::memory {

Holdings::Record Holdings::prepare(SharedCharge charge, Owner owner, std::uint64_t part) {
    Taken one;
    return one.extract(one.insert({{}, {std::move(charge), owner, 0, part}}));
}

void Holdings::add(Kind kind, std::uint64_t id, Record record) {
    record.key() = {kind, id};
    const std::lock_guard lock(mutex_);
    all_.insert(std::move(record));
}

void Holdings::map(std::uint64_t address, std::uint64_t length, std::uint64_t handle, Record record) {
    const std::lock_guard lock(mutex_);
    if (const auto found = all_.find({Kind::handle, handle}); found != all_.end()) {
        record.key() = {Kind::mapping, address};
        record.mapped() = {found->second.charge, no_owner, length};
        all_.insert(std::move(record));
    }
}

void Holdings::retain(std::uint64_t handle, std::uint64_t mapped_address, Record record) {
    const std::lock_guard lock(mutex_);
    const auto after = all_.upper_bound({Kind::mapping, mapped_address});
    if (after == all_.begin()) {
        return;
    }
    const auto& [key, mapping] = *std::prev(after);
    if (key.first == Kind::mapping && mapped_address - key.second < mapping.length) {
        record.key() = {Kind::handle, handle};
        record.mapped() = {mapping.charge};
        all_.insert(std::move(record));
    }
}

std::vector<SharedCharge> Holdings::charges_of_executable(std::uint64_t id, std::uint64_t part) {
    std::vector<SharedCharge> charges;
    const std::lock_guard lock(mutex_);
    for (auto [next, end] = all_.equal_range({Kind::executable, id}); next != end; ++next) {
        if (next->second.part == part) {
            charges.push_back(next->second.charge);
        }
    }
    return charges;
}

Holdings::Taken Holdings::take(Kind kind, std::uint64_t id) {
    const std::lock_guard lock(mutex_);
    Taken taken;
    while (auto node = all_.extract({kind, id})) {
        taken.insert(std::move(node));
        if (kind == Kind::handle) {
            break;
        }
    }
    return taken;
}

Holdings::Taken Holdings::take_mappings(std::uint64_t address, std::uint64_t length) {
    const std::lock_guard lock(mutex_);
    Taken taken;
    auto next = all_.lower_bound({Kind::mapping, address});
    while (next != all_.end() && next->first.first == Kind::mapping &&
           next->first.second - address < length) {
        taken.insert(all_.extract(next++));
    }
    return taken;
}

Holdings::Taken Holdings::take_owned_by(Owner owner) {
    const std::lock_guard lock(mutex_);
    Taken taken;
    for (auto next = all_.begin(); next != all_.end();) {
        const auto each = next++;
        if (each->second.owner == owner) {
            taken.insert(all_.extract(each));
        }
    }
    return taken;
}

void Holdings::put_back(Taken taken) {
    const std::lock_guard lock(mutex_);
    all_.merge(taken);
}

void Holdings::set_leaving(const Taken& taken, bool leaving) {
    for (const auto& [key, holding] : taken) {
        if (!leaving || holding.charge.use_count() == 1) {
            holding.charge->set_leaving(leaving);
        }
    }
}

}  // namespace deft::memory
