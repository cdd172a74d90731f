// What a process may hold on one device, and what it holds. No CUDA; any thread may call.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

namespace deft::memory {

/// How to ask about a source that keeps freed memory, as a pool does. Either may wait, so they run
/// without the budget's lock, and several threads may be in them at once.
struct Retention {
    std::function<std::optional<std::uint64_t>()> measure{};  ///< Empty leaves the last figure in force.
    std::function<void()> trim{};
};

/// Where allocations come from. It counts as the larger of `charged` and `held`, so memory that is on its
/// way from the one to the other counts once. It counts until its last owner or charge is gone.
struct Source {
    std::atomic<std::uint64_t> charged{0};  ///< Raised only under the budget's lock.
    std::uint64_t held = 0;                 ///< As last measured. This and the rest are under that lock.
    bool ever_charged = false;
    Retention retention;  ///< Changes only while it has no visitors.
    bool closed = false;
    unsigned visitors = 0;  ///< Threads that are measuring or trimming it.
    // Measurements are numbered as they begin, so that a slow one does not replace a later one.
    std::uint64_t measurements = 0;
    std::uint64_t held_from = 0;
};

/// Bytes that count for as long as this lives.
class Charge {
public:
    Charge(std::shared_ptr<Source> source, std::uint64_t bytes);
    ~Charge();
    Charge(const Charge&) = delete;
    Charge& operator=(const Charge&) = delete;

private:
    std::shared_ptr<Source> source_;
    std::uint64_t bytes_;
};
using SharedCharge = std::shared_ptr<const Charge>;

class Budget {
public:
    explicit Budget(std::uint64_t limit) : limit_(limit) {}

    [[nodiscard]] std::uint64_t limit() const { return limit_; }
    std::uint64_t room();
    /// Without what comes from a source.
    [[nodiscard]] std::uint64_t charged_directly() const { return direct_->charged.load(); }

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
    using Lock = std::unique_lock<std::mutex>;

    // Each takes the lock that the caller holds, and may release it for a while.
    SharedCharge try_charge(std::uint64_t bytes, const std::shared_ptr<Source>& source, Lock& lock);
    void visit(Source& source, bool trims, Lock& lock);
    void measure(Lock& lock);
    void trim(Lock& lock);

    [[nodiscard]] std::uint64_t used() const;

    const std::uint64_t limit_;
    std::mutex mutex_;
    unsigned trials_ = 0;
    std::uint64_t trials_ended_ = 0;
    std::condition_variable ended_;  ///< A trial or a visit.
    const std::shared_ptr<Source> direct_ = std::make_shared<Source>();
    /// A list, since a walk must survive changes while the lock is released.
    std::list<std::weak_ptr<Source>> sources_{direct_};
};

}  // namespace deft::memory
