// What a process may hold on one device, and what it holds. No CUDA; any thread may call.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

namespace deft::memory {

/// How to ask about a source that keeps freed memory, as a pool does. Either may wait, so they run
/// without the budget's lock, and several threads may be in them at once.
struct Retention {
    std::function<std::optional<std::uint64_t>()> measure{};  ///< Empty leaves the last figure in force.
    std::function<void()> trim{};
};

/// Where allocations come from. It counts as the larger of what is charged and `held`, so memory that is on
/// its way from the one to the other counts once. It counts until its last owner or charge is gone. All of it
/// is under the budget's lock.
struct Source {
    std::uint64_t charged = 0;
    std::uint64_t leaving = 0;   ///< The part of that which is being freed.
    std::uint64_t leftover = 0;  ///< Counts as charged: it may have outlived its charge. At most `held`.
    std::uint64_t held = 0;      ///< As last measured.
    bool ever_charged = false;
    Retention retention;  ///< Changes only while it has no visitors.
    bool closed = false;
    unsigned visitors = 0;  ///< Threads that are measuring or trimming it.
    // Measurements are numbered as they begin, so that a slow one does not replace a later one.
    std::uint64_t measurements = 0;
    std::uint64_t held_from = 0;
};

struct Amounts {
    std::uint64_t charged = 0;   ///< All that counts.
    std::uint64_t resident = 0;  ///< The part that is certainly on the device.
    std::uint64_t leaving = 0;   ///< Being freed.
};

/// The other processes on the device. It is called under the budget's lock, and must not throw.
class Neighbours {
public:
    /// Whether the quota that the process shares with them lets its total rise so far.
    virtual bool may_raise_to(std::uint64_t charged) = 0;
    /// What is left of that quota.
    virtual std::uint64_t room() = 0;
    virtual void publish(const Amounts& amounts) = 0;

protected:
    ~Neighbours() = default;
};

class Budget;

/// Bytes that count for as long as this lives.
class Charge {
public:
    Charge(Budget& budget, std::shared_ptr<Source> source) : budget_(budget), source_(std::move(source)) {}
    ~Charge();
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;

    [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
    /// The part that its source did not hold already.
    [[nodiscard]] std::uint64_t growth() const { return growth_; }
    [[nodiscard]] bool is_against(const Budget& budget) const { return &budget == &budget_; }

    /// Before the driver frees the memory, so that nobody takes it in between if it is reserved.
    void set_leaving(bool leaving);
    /// For memory that may outlive this charge. It then counts for as long as its source holds that much.
    void leave_behind();

private:
    friend class Budget;

    Budget& budget_;
    std::shared_ptr<Source> source_;
    std::uint64_t bytes_ = 0;
    std::uint64_t growth_ = 0;
    bool leaving_ = false;  ///< Under the budget's lock.
};
using SharedCharge = std::shared_ptr<Charge>;

class Budget {
public:
    explicit Budget(std::uint64_t limit, Neighbours* neighbours = nullptr)
        : limit_(limit), neighbours_(neighbours) {}

    [[nodiscard]] std::uint64_t limit() const { return limit_; }
    std::uint64_t room();
    /// The same, if the sources gave back all that they do not use.
    std::uint64_t room_once_trimmed();
    /// Without what comes from a source.
    std::uint64_t charged_directly();
    /// As last measured.
    std::uint64_t held_by(const Source& source);

    /// Measures the sources, and tells the neighbours.
    void refresh();
    /// Makes the sources give back what they do not use. True if that was anything.
    bool trim();

    std::shared_ptr<Source> add_source(Retention retention);

    /// Trims and measures it for the last time, and returns the means of doing so once nobody uses them.
    Retention close(Source& source);
    /// Gives a source that has none the means of being measured and trimmed.
    void open(Source& source, Retention retention);

    /// Null if it does not fit, even with the sources trimmed. Without a source, the memory is the kind that
    /// goes back to the device when it is freed.
    SharedCharge charge(std::uint64_t bytes, const std::shared_ptr<Source>& source = nullptr);

    /// Trims the sources if they have outgrown the limit. False if that was not enough.
    bool enforce();

    /// Spans a request that may take a source past the limit, and then cuts it back. Others wait for that
    /// before they are refused.
    class Trial {
    public:
        explicit Trial(Budget& budget);
        ~Trial();
        Trial(const Trial&) = delete;
        Trial& operator=(const Trial&) = delete;

    private:
        Budget& budget_;
    };

private:
    friend class Charge;
    using Lock = std::unique_lock<std::mutex>;

    // Each takes the lock that the caller holds, and may release it for a while.
    bool try_charge(Charge& charge, std::uint64_t bytes, Lock& lock);
    void visit(Source& source, bool trims, Lock& lock);
    void measure(Lock& lock);
    void trim(Lock& lock);

    // These need the lock too.
    [[nodiscard]] std::uint64_t used() const;
    [[nodiscard]] std::uint64_t charged() const;
    [[nodiscard]] std::uint64_t room_beside(std::uint64_t bytes) const;
    bool is_allowed();
    void publish();

    const std::uint64_t limit_;
    Neighbours* const neighbours_;
    std::mutex mutex_;
    std::uint64_t allowed_ = 0;  ///< Up to this much may be used without asking the neighbours again.
    unsigned trials_ = 0;
    std::uint64_t trials_ended_ = 0;
    std::condition_variable ended_;  ///< A trial or a visit.
    const std::shared_ptr<Source> direct_ = std::make_shared<Source>();
    /// A list, since a walk must survive changes while the lock is released.
    std::list<std::weak_ptr<Source>> sources_{direct_};
};

}  // namespace deft::memory
