#include "shm/table/watch.hpp"

#include "policy/liveness.hpp"
#include "shm/file/clock.hpp"
#include "shm/table/room.hpp"
#include "shm/table/table_file.hpp"

namespace deft::shm {

TableWatch::TableWatch(const std::string& path) : table_(OpenTable(path, Access::read).map()) {}

std::vector<ActiveMember> TableWatch::active_members() const {
    constexpr auto relaxed = std::memory_order_relaxed;  // A sample is a statistic, and orders nothing.
    const std::chrono::nanoseconds time = now();
    std::vector<ActiveMember> members;
    for (std::uint32_t index = 0; index < table_->slots_used(); ++index) {
        const Control& slot = table_->controls[index];
        const Status status{slot.status.load(relaxed)};
        if (status.is(Status::member) && status.is(Status::in_burst) &&
            policy::heard_within(age(slot.heartbeat.load(relaxed), time), policy::stopped_after)) {
            members.push_back({index, status.generation(), Gate{slot.gate.load(relaxed)}.open()});
        }
    }
    return members;
}

bool TableWatch::has_member_that_swaps() const {
    return any_member_is(*table_, Status::swaps, slot_count);
}

}  // namespace deft::shm
