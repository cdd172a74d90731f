// A look at who has work, cheap enough to take hundreds of times a second.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "shm/file/shared_file.hpp"
#include "shm/table/layout.hpp"

namespace deft::shm {

struct ActiveMember {
    std::uint32_t slot = 0;
    std::uint32_t generation = 0;
    bool may_run = false;  ///< Its gate is open.
};

class TableWatch {
public:
    /// Needs only read access. Throws std::runtime_error.
    explicit TableWatch(const std::string& path);

    /// It goes by heartbeats, so one that was killed stays for a tenth of a second.
    [[nodiscard]] std::vector<ActiveMember> active_members() const;

    [[nodiscard]] bool has_member_that_swaps() const;

private:
    Mapping<Table> table_;
};

}  // namespace deft::shm
