// A table of its own for one test.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <stdexcept>

#include "shm/file/clock.hpp"
#include "shm/table/inspect.hpp"
#include "shm/table/membership.hpp"

namespace deft::shm {

/// A heartbeat this far ahead counts as life for seconds, so that a slow machine does not fail a test.
inline std::chrono::nanoseconds soon() {
    return now() + std::chrono::milliseconds(2500);
}

inline void begin_burst(const Membership& member) {
    member.beat(soon());
    member.begin_burst(now());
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
    [[nodiscard]] std::string path() const { return dir() + "/GPU-0.table"; }
    [[nodiscard]] std::vector<MemberInfo> members() const { return read_members(path()); }

    [[nodiscard]] Membership join(int priority, double min_share = 0, const std::string& name = "") const {
        Membership member(dir(), "GPU-0", {name, priority, min_share, {}});
        member.beat(soon());
        return member;
    }

private:
    std::string root_ = "/dev/shm/deft-test-XXXXXX";
};

}  // namespace deft::shm
