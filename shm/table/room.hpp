// How a member gets device memory from others.
//
// It publishes a wish: "I need this much free memory, and I ask that member". Then it rings. The other moves
// memory to the host until that much is free, and answers. A wish names a state and not a move, so serving it
// twice does no harm. It counts only while its owner has a heartbeat, and each side writes only its own
// words. So either may die or stop at any step, and leaves nothing to undo. A wish also announces that the
// room is spoken for.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "policy/eviction.hpp"
#include "shm/table/membership.hpp"

namespace deft::shm {

/// A member that is silent for this long is neither asked, waited for nor served.
inline constexpr std::chrono::seconds unreachable_after{1};

/// The members of one GPU at one moment.
struct Tenants {
    std::chrono::nanoseconds now{0};
    policy::Tenant own;
    std::vector<policy::Tenant> others;
    /// What others have announced for restores from a checkpoint, which a lack of room would ruin.
    std::uint64_t restoring = 0;

    /// The free bytes that the own process must leave alone.
    [[nodiscard]] std::uint64_t spoken_for() const { return restoring + policy::wanted_before(own, others); }
};

Tenants read_tenants(const Membership& member, std::chrono::nanoseconds silence = unreachable_after);

/// Whether a member outside the slot `except` has one of these flags. It allocates nothing.
bool any_member_is(const Table& table, std::uint64_t flags, std::uint32_t except);

inline bool any_other_is(const Membership& member, std::uint64_t flags) {
    return any_member_is(member.table(), flags, member.index());
}

/// Whether the member in slot `asker` asks this one.
bool is_asked_by(const Membership& member, std::uint32_t asker);

/// Makes the owner of the words look at them. Returns the number to which its answer will come up.
std::uint32_t ring_for_room(Control& control);

/// A member has one wish in the table. Threads that wish at the same time overwrite each other's, and each
/// puts its own back whenever it looks for an answer.
class Wish {
public:
    explicit Wish(const Membership& member) : member_(member) {}
    ~Wish() { withdraw(); }
    Wish(const Wish&) = delete;
    Wish& operator=(const Wish&) = delete;

    /// Asks nobody.
    void announce(std::uint64_t bytes);
    void ask(std::uint32_t victim, std::uint64_t bytes);
    void withdraw();

    /// True until the one that was asked has answered, or has become unreachable.
    [[nodiscard]] bool awaits_answer();

private:
    void publish() const;

    const Membership& member_;
    std::uint64_t bytes_ = 0;
    std::optional<std::uint32_t> victim_;
    const Control* asked_ = nullptr;  ///< Not the present table's, if the process has moved to another.
    std::uint32_t generation_ = 0;
    std::uint32_t ring_ = 0;
};

constexpr std::uint32_t whole_mib(std::uint64_t bytes) {
    const std::uint64_t mib = (bytes >> 20U) + (bytes % (1U << 20U) != 0 ? 1 : 0);
    return mib < UINT32_MAX ? static_cast<std::uint32_t>(mib) : UINT32_MAX;
}

}  // namespace deft::shm
