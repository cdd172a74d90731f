// A table of its own for one test.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <list>
#include <stdexcept>

#include "shm/file/clock.hpp"
#include "shm/table/gates.hpp"
#include "shm/table/inspect.hpp"
#include "shm/table/membership.hpp"

namespace deft::shm {

/// A heartbeat this far ahead counts as life for seconds, so that a slow machine does not fail a test.
inline std::chrono::nanoseconds soon() {
    return now() + std::chrono::milliseconds(2500);
}

inline void begin_burst(const Membership& member) {
    member.beat(soon());
    member.control().burst_since = to_word(now());
    member.publish({.from = now()}, Status::has_work | Status::in_burst);
    settle_all_gates(member.table());
}

inline void turn_idle(const Membership& member) {
    member.publish({}, 0);
    settle_all_gates(member.table());
}

class PrivateTable {
public:
    PrivateTable() {
        if (::mkdtemp(root_.data()) == nullptr) {
            throw std::runtime_error("cannot create " + root_);
        }
    }
    ~PrivateTable() {
        std::error_code ignored;
        std::filesystem::remove_all(root_, ignored);
    }
    PrivateTable(const PrivateTable&) = delete;
    PrivateTable& operator=(const PrivateTable&) = delete;

    /// The first member creates it.
    [[nodiscard]] std::string dir() const { return root_ + "/tables"; }
    [[nodiscard]] std::string path() const { return dir() + "/GPU-0.v2.table"; }
    [[nodiscard]] std::vector<MemberInfo> members() const { return read_members(path()); }

    [[nodiscard]] std::unique_ptr<Membership> join_briefly(int priority, double min_share = 0,
                                                           const std::string& name = "") const {
        auto member =
            std::make_unique<Membership>(lock_slot(dir(), "GPU-0"), Applicant{name, priority, min_share});
        member->beat(soon());
        return member;
    }
    /// Until the test ends.
    Membership& join(int priority, double min_share = 0, const std::string& name = "") {
        return *joined_.emplace_back(join_briefly(priority, min_share, name));
    }

private:
    std::string root_ = "/dev/shm/deft-test-XXXXXX";
    std::list<std::unique_ptr<Membership>> joined_;
};

}  // namespace deft::shm
