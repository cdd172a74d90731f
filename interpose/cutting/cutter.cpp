#include "interpose/cutting/cutter.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "interpose/cutting/check.hpp"
#include "interpose/driver/api.hpp"
#include "interpose/runtime/call_counter.hpp"
#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/gpus.hpp"
#include "interpose/scheduling/stream_cache.hpp"
#include "interpose/scheduling/work_queues.hpp"
#include "shm/file/bus_mask.hpp"
#include "shm/file/clock.hpp"
#include "support/locked.hpp"
#include "support/log.hpp"
#include "support/relaxed.hpp"

namespace deft::cutting {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

/// What is known of one kind of product.
struct Record {
    /// Whole runs still to come before a check. A shape that does not come back is never worth one.
    unsigned runs_before_check = 3;
    unsigned checks_put_off = 0;
    std::optional<Launch> whole;
    predictor::Tile tile;
    nanoseconds time{0};              ///< Of the whole; 0 until it has been timed.
    std::uint64_t lengths_tried = 0;  ///< Of pieces: the sum of their multiples of the shortest.
    std::shared_ptr<const Plan> plan;
    bool refused = false;
};

/// Compared in full, since a hash that collided would skip a check.
using Kind = std::vector<std::uint64_t>;

class Records {
public:
    Record find(const Kind& kind) const {
        const auto found = records_.find(kind);
        return found != records_.end() ? found->second : Record{};
    }

    void store(const Kind& kind, const Record& record) {
        if (records_.size() >= capacity) {
            std::erase_if(records_,
                          [](const auto& entry) { return !entry.second.plan && !entry.second.refused; });
            if (records_.size() >= capacity / 2) {
                records_.clear();
            }
        }
        records_.insert_or_assign(kind, record);
    }

    /// Checks may take 3 s, and after that 1% of the time.
    [[nodiscard]] bool can_afford_check() const { return paid_off_at_ < shm::now() + 3s * payback; }
    void charge(nanoseconds time) { paid_off_at_ = std::max(paid_off_at_, shm::now()) + time * payback; }

private:
    static constexpr std::size_t capacity = 1024;
    static constexpr int payback = 100;

    std::map<Kind, Record> records_;
    nanoseconds paid_off_at_{0};
};

/// Not reached in a forked child, which cuts nothing.
Locked<Records>& records() {
    static auto& all = *new Locked<Records>;
    return all;
}

Kind kind_of(const Call& call, const scheduling::Context& context) {
    constexpr std::uintptr_t largest_alignment = 256;
    const Product& product = call.product;
    Kind kind = call.state;
    const auto add = [&kind](auto... values) { (kind.push_back(static_cast<std::uint64_t>(values)), ...); };
    add(context.life.serial(), call.multiprocessors, product.batches, product.workspace != 0,
        product.workspace % largest_alignment, product.workspace_bytes,
        product.c.address == product.d.address);
    for (const Matrix* matrix : {&product.a, &product.b, &product.c, &product.bias, &product.d}) {
        add(matrix->address != 0, matrix->address % largest_alignment, matrix->type, matrix->rows,
            matrix->columns, matrix->by_rows, matrix->leading, matrix->stride);
    }
    return kind;
}

/// One call of the application's that is large enough to cut.
class Cutter {
public:
    Cutter(const Call& call, scheduling::Stream& stream, int multiprocessors, nanoseconds piece_time)
        : call_(call),
          gpu_(stream.context.gpu),
          multiprocessors_(call.multiprocessors > 0 ? std::min(call.multiprocessors, multiprocessors)
                                                    : multiprocessors),
          piece_time_(piece_time),
          kind_(kind_of(call, stream.context)),
          record_(records().with([this](const Records& all) { return all.find(kind_); })) {}

    /// True if the whole result is on its way.
    bool try_pieces() {
        if (record_.time < piece_time_ * 3 / 2) {
            return false;
        }
        if (is_due_for_check()) {
            try_check();
        }
        return record_.plan && run_plan();
    }

    /// `status` is set even if this throws afterwards.
    void run_whole(const std::function<cublas::Status()>& whole, std::optional<cublas::Status>& status) {
        Watch seen = watch_for(call_, call_.product);
        {
            const Following following(&seen);
            status = whole();
        }
        if (*status == cublas::success && !record_.refused) {
            learn_from(seen);
        }
    }

private:
    /// For work ahead in the stream, which shows its progress only at points.
    [[nodiscard]] nanoseconds patience() const { return std::max<nanoseconds>(100ms, 2 * record_.time); }

    /// A power of two.
    [[nodiscard]] std::uint64_t length() const {
        return static_cast<std::uint64_t>(piece_time_ / predictor::shortest_piece);
    }

    [[nodiscard]] bool is_due_for_check() const {
        // Pieces that are shorter than wanted cost less than another check.
        const std::uint64_t good_enough = record_.plan ? 2 * length() - 1 : length();
        return (record_.lengths_tried & good_enough) == 0 && !record_.refused &&
               record_.runs_before_check == 0 &&
               records().with([](const Records& all) { return all.can_afford_check(); });
    }

    void save() const {
        records().with([this](Records& all) { all.store(kind_, record_); });
    }

    void tell(std::string_view outcome) const {
        const Product& product = call_.product;
        log(LogLevel::debug, "a product of {} x {} x {} in {} batches {}", product.d.rows, product.d.columns,
            product.a.columns, product.batches, outcome);
    }

    /// A plan for longer pieces stays.
    void give_up_length(const char* reason) {
        record_.lengths_tried |= length();
        save();
        if (!record_.plan) {
            tell(fmt::format("runs whole, since {}", reason));
        }
    }

    void refuse(const char* reason) {
        record_.refused = true;
        record_.plan.reset();
        give_up_length(reason);
    }

    void learn_from(const Watch& seen) {
        const std::optional<Launch> launch = seen.only_launch();
        if (!launch) {
            refuse("it is not a single kernel");
        } else if (record_.whole && record_.whole != launch) {
            refuse("it does not always launch the same");
        } else if (const char* doubt = record_.whole ? nullptr : doubt_about(*launch, call_.product)) {
            refuse(doubt);
        } else {
            record_.tile = record_.whole ? record_.tile : tile_of(*launch);
            record_.whole = launch;
            record_.time = seen.time().value_or(record_.time);
            record_.runs_before_check -= std::min(record_.runs_before_check, 1U);
            save();
        }
    }

    void try_check() {
        const auto cuts = predictor::cuts_for(call_.product.shape(), multiprocessors_, record_.time,
                                              piece_time_, record_.tile);
        if (cuts.empty() || (record_.plan && record_.plan->cut == cuts.front())) {
            give_up_length("no further cut of it has whole waves");
            return;
        }
        const SoleUse use(call_.stream);
        Verdict verdict;
        nanoseconds cost = use ? patience() : 0ns;
        if (wait_for_all_work(use)) {
            const nanoseconds start = shm::now();
            verdict = check(use, call_, *record_.whole, cuts);  // NOLINT(*-optional-access): it has run.
            cost = shm::now() - start;
        }
        records().with([cost](Records& all) { all.charge(cost); });
        if (verdict.others_may_pass) {
            give_up_length(verdict.refusal);
            return;
        }
        if (verdict.refusal != nullptr) {
            refuse(verdict.refusal);
            return;
        }
        if (verdict.plan) {
            record_.plan = std::make_shared<const Plan>(*verdict.plan);
            record_.lengths_tried |= length();
            tell(fmt::format("is cut into {} pieces, after a check of {} ms", verdict.plan->cut.pieces(),
                             cost / 1ms));
        } else {
            record_.plan.reset();  // Only whole runs count towards the next try.
            record_.lengths_tried = 0;
            record_.runs_before_check = 8U << std::min(record_.checks_put_off++, 16U);
            tell("cannot be checked just now, for want of memory or of an idle moment");
        }
        save();
    }

    [[nodiscard]] bool wait_for_all_work(const SoleUse& use) const {
        const nanoseconds start = shm::now();
        bool is_idle = false;
        const auto is_decided = [&] {
            is_idle = std::ranges::all_of(
                scheduling::gpus(), [](scheduling::Gpu* gpu) { return gpu->streams().are_all_empty(); });
            return is_idle || (use.keeps_others_waiting() && shm::now() > start + patience());
        };
        return use.wait_until(std::cref(is_decided), patience()) && is_idle;
    }

    /// Pieces take room in the driver's queue, which the application counts on. When the budget for that is
    /// used up, the host is far ahead of the GPU, and so can wait at no cost.
    [[nodiscard]] bool wait_for_room(const SoleUse& use, std::size_t pieces) const {
        if (scheduling::lack_of_queue_room() != nullptr) {
            // Sync points keep the queue short by themselves, as long as the stream moves.
            return !gpu_.points().uses_gates_in(use.stream().context) &&
                   use.stream().waits_given_up.load(relaxed) == 0;
        }
        static constinit std::atomic<bool> waited_in_vain{false};
        bool has_room = false;
        const auto is_decided = [&] {
            has_room = gpu_.piece_budget().has_room_for(pieces);
            return has_room || waited_in_vain.load() || use.keeps_others_waiting();
        };
        if (!use.wait_until(std::cref(is_decided), patience()) || has_room) {
            waited_in_vain.store(!has_room);
        }
        return has_room;
    }

    bool run_plan() {
        const std::shared_ptr<const Plan> plan = record_.plan;
        const SoleUse use(call_.stream);
        if (!use || !wait_for_room(use, plan->launches.size())) {
            return false;
        }
        for (std::int64_t index = 0; const Launch& checked : plan->launches) {
            gpu_.piece_budget().try_add(use.stream().queue);
            if (run_watched(call_, call_.product.piece(plan->cut, index++), plan->algorithm) != checked) {
                refuse("a piece did not go as in the check");
                return false;
            }
        }
        return true;
    }

    const Call& call_;
    scheduling::Gpu& gpu_;
    int multiprocessors_;
    nanoseconds piece_time_;
    Kind kind_;
    Record record_;
};

/// Null if the call must run whole. It also settles which stream 0 stands for.
scheduling::Stream* stream_to_cut_in(Call& call) {
    if (call.stream == nullptr) {
        call.stream = CU_STREAM_LEGACY;
    }
    scheduling::Stream* const stream = call.product.can_be_cut() && driver::runs_work(call.stream)
                                           ? scheduling::find_stream(call.stream)
                                           : nullptr;
    return stream != nullptr && stream->context.handle == driver::current_context() ? stream : nullptr;
}

/// Leaves `status` empty if the application's own call is still to be made.
void try_to_multiply(const Describe& describe, const std::function<cublas::Status()>& whole,
                     std::optional<cublas::Status>& status) {
    CUdevice device = 0;
    scheduling::Gpu* const gpu =
        driver::context_device(&device) == CUDA_SUCCESS ? scheduling::find_gpu(device) : nullptr;
    const nanoseconds piece_time = gpu != nullptr ? gpu->member().piece_time() : 0ns;
    if (piece_time == 0ns) {
        return;
    }
    shm::Statistics& statistics = gpu->member().membership().statistics();
    const int multiprocessors = driver::attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    // During any capture, since a check could disturb even one of another thread.
    auto call = scheduling::open_captures.load() == 0 ? describe(multiprocessors) : std::nullopt;
    scheduling::Stream* const stream = call ? stream_to_cut_in(*call) : nullptr;
    if (!call || stream == nullptr) {
        statistics.products_whole.fetch_add(1, relaxed);
        return;
    }
    Cutter cutter(*call, *stream, multiprocessors, piece_time);
    if (cutter.try_pieces()) {
        status = cublas::success;
        statistics.products_cut.fetch_add(1, relaxed);
    } else {
        statistics.products_whole.fetch_add(1, relaxed);
        cutter.run_whole(whole, status);
    }
}

}  // namespace

bool is_wanted() {
    const auto has_rival = [](scheduling::Gpu* gpu) {
        const shm::BusUnblockedInHook unblocked;  // The answer may come from the table.
        return gpu->member().piece_time() != 0ns;
    };
    // A process that may park or swap has its calls counted and stopped one by one, which a check would
    // upset.
    return std::ranges::any_of(scheduling::gpus(), has_rival) && !inside_hook && watch == nullptr &&
           settings().cut && !runtime::counts_calls() && !SoleUse::has_ever_stalled();
}

cublas::Status multiply(const Describe& describe, const std::function<cublas::Status()>& whole) {
    std::optional<cublas::Status> status;
    {
        const shm::BusUnblockedInHook unblocked;
        const Following own_steps(nullptr);
        guarded([&] { try_to_multiply(describe, whole, status); });
    }
    return status ? *status : whole();
}

}  // namespace deft::cutting
