// A primary context keeps its handle from one life to the next, and one thread may retain it while another
// releases it for the last time. No lock can order the two, since a release waits for kernels. Instead, a
// release that leaves the device inactive has ended the context, and a retain that gets another ID has found
// it ended. From the start of a release until no such call is under way on the device, it has no Use.
#include "interpose/runtime/contexts.hpp"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <list>
#include <map>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "interpose/driver/api.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "support/per_process.hpp"

namespace deft::contexts {
namespace {

constinit std::atomic<bool> is_closed{false};
/// The process that made the first context, or 0. Unlike a fork handler, it tells every kind of child.
constinit std::atomic<pid_t> first_process{0};
/// The process in which a context may have ended while the registry was closed, or 0. All contexts count as
/// ended there, since a handle left behind is only a leak. No flag, since a child may share this memory.
constinit std::atomic<pid_t> all_ended_in{0};

struct Record {
    Context context;
    unsigned long long driver_id = 0;
    LifeState state;

    [[nodiscard]] bool alive() const { return state.serial.load() != 0; }
    [[nodiscard]] bool ends_with_primary_of(CUdevice device) const {
        return context.device == device && context.kind != Kind::created;
    }
};

struct Primary {
    unsigned calls = 0;       ///< Those under way that retain, release or reset it.
    unsigned references = 0;  ///< Those that Deft has seen taken, and that no call has begun to give back.
    bool seen_inactive = false;
};

/// Following the end of a context allocates nothing, so it cannot fail.
struct Registry {
    std::mutex mutex;
    std::list<Record> records;  ///< By serial. An ended one stays until the listeners have been told.
    std::list<Record> spare;
    std::map<CUdevice, Primary> primaries;
    std::uint64_t last_serial = 0;

    Record* live(CUcontext handle) {
        const auto found = std::ranges::find_if(
            records, [handle](const Record& each) { return each.context.handle == handle && each.alive(); });
        return found != records.end() ? &*found : nullptr;
    }

    Context add(Context context, unsigned long long driver_id) {
        if (spare.empty()) {
            spare.emplace_back();
        }
        primaries.try_emplace(context.device);
        records.splice(records.end(), spare, spare.begin());
        Record& record = records.back();
        record.state.outlook = Outlook::safe;
        record.state.serial = ++last_serial;
        context.life = Life(record.state);
        context.owner = context.owner != 0 ? context.owner : last_serial;
        record.driver_id = driver_id;
        return record.context = context;
    }

    template <typename Matches>
    void mark_ended(const Matches& matches) {
        for (Record& record : records) {
            if (matches(record)) {
                record.state.serial = 0;
            }
        }
    }

    /// Offers each record to `select` under the lock, and passes those that it accepts to `action` without.
    template <typename Select, typename Action>
    void visit(const Select& select, const Action& action) {
        for (std::uint64_t done = 0;;) {
            std::unique_lock lock(mutex);
            const auto next = std::ranges::find_if(
                records, [&](Record& each) { return each.context.life.serial() > done && select(each); });
            if (next == records.end()) {
                return;
            }
            const Context context = next->context;
            LifeState& state = next->state;
            lock.unlock();
            action(context, state);
            done = context.life.serial();
        }
    }
};

void tell(Listener::Callback Listener::*news, const Context& context) {
    for (const Listener& listener : listeners()) {
        if (listener.*news != nullptr) {
            guarded([&] { (listener.*news)(context); });
        }
    }
}

/// Also of ends that another thread has found and is still telling, so that none is left when this returns.
void tell_of_ends(Registry& registry) {
    registry.visit([](const Record& record) { return !record.alive(); },
                   [&registry](const Context& context, LifeState& /*state*/) {
                       tell(&Listener::ended, context);
                       const std::lock_guard lock(registry.mutex);
                       const auto told = std::ranges::find_if(registry.records, [&](const Record& each) {
                           return each.context.life == context.life;
                       });
                       if (told != registry.records.end()) {
                           registry.spare.splice(registry.spare.end(), registry.records, told);
                       }
                   });
}

/// Raises the outlook of each live context to `outlook_of(record)`, and waits for the uses that this forbids.
template <typename OutlookOf>
void prepare_for_end(Registry& registry, const OutlookOf& outlook_of) {
    Outlook outlook = Outlook::safe;
    registry.visit(
        [&](Record& record) {
            outlook = record.alive() ? outlook_of(record) : Outlook::safe;
            record.state.outlook = std::max(record.state.outlook.load(), outlook);
            return outlook != Outlook::safe;
        },
        [&outlook](const Context& context, const LifeState& state) {
            const bool will_end = outlook == Outlook::will_end;
            // An exit from a signal handler may have stopped the thread that has the use.
            while (!is_closed.load() && !context.life.ended() &&
                   (state.brief_uses.load() != 0 || (will_end && state.waiting_uses.load() != 0))) {
                std::this_thread::sleep_for(std::chrono::microseconds(50));
            }
            if (will_end && !context.life.ended()) {
                tell(&Listener::about_to_end, context);
            }
        });
}

/// Lowers the outlook of each live context to `outlook_of(record)`.
template <typename OutlookOf>
void note_survivors(Registry& registry, const OutlookOf& outlook_of) {
    registry.visit(
        [&](Record& record) {
            const Outlook before = record.state.outlook.load();
            const Outlook after = record.alive() ? std::min(before, outlook_of(record)) : before;
            record.state.outlook = after;
            return before == Outlook::will_end && after != before;
        },
        [](const Context& context, LifeState& /*state*/) { tell(&Listener::survived, context); });
}

/// Null if it is closed, or if there is no memory for it, in which case it has known no context.
Registry* open_registry() {
    Registry* registry = nullptr;
    if (!closed()) {
        guarded([&registry] { registry = &per_process<Registry>(); });
    }
    return registry;
}

void close_at_exit() {
    if (!closed()) {  // A child may share this memory with its parent.
        is_closed = true;
    }
}

/// Call when a context exists, which fixes the options. False if the registry is closed.
bool start() {
    if (settings().mode == Mode::off) {
        pass_through();
        is_closed = true;
    }
    if (closed()) {
        return false;
    }
    driver::resolve_all();
    // Registered after the driver started, so it runs before the driver shuts down.
    if (first_process.exchange(::getpid()) == 0 && std::atexit(close_at_exit) != 0) {
        throw std::bad_alloc();
    }
    return true;
}

CUresult end_unfollowed(const DriverCall& call) {
    all_ended_in = ::getpid();
    return call();
}

/// Ask after a call that may have ended a context, since the exit may have begun while it waited.
bool closed_meanwhile() {
    if (is_closed.load()) {
        all_ended_in = ::getpid();
    }
    return is_closed.load();
}

unsigned long long driver_id_of(CUcontext handle) {
    unsigned long long id = 0;
    driver::context_id(handle, &id);
    return id;
}

std::optional<CUdevice> device_of(CUcontext handle) {
    const driver::Scope scope(handle);
    CUdevice device = 0;
    return driver::context_device(&device) == CUDA_SUCCESS ? std::optional(device) : std::nullopt;
}

/// For a context that the driver has just made, perhaps with the handle of one that another thread has ended.
void begin(Registry& registry, Context context) {
    {
        const std::lock_guard lock(registry.mutex);
        registry.mark_ended([&context](const Record& each) { return each.context.handle == context.handle; });
        context = registry.add(context, 0);
    }
    tell_of_ends(registry);
    tell(&Listener::begins, context);
}

/// Spans a call that retains, releases or resets a primary context.
class PrimaryCall {
public:
    PrimaryCall(Registry& registry, CUdevice device) : registry_(registry), device_(device) {
        // It can fail only on a device that has no known context, where there is no end to miss.
        guarded([this] {
            const std::lock_guard lock(registry_.mutex);
            primary_ = &registry_.primaries[device_];
            ++primary_->calls;
        });
    }

    ~PrimaryCall() {
        if (primary_ == nullptr || is_closed.load()) {
            return;
        }
        tell_of_ends(registry_);
        edit([](Primary& primary) { --primary.calls; });
        lower_outlook([](const Primary& primary, const Record& /*record*/) {
            return primary.calls == 0 ? Outlook::safe : Outlook::will_end;
        });
    }
    PrimaryCall(const PrimaryCall&) = delete;
    PrimaryCall& operator=(const PrimaryCall&) = delete;

    void note_if_inactive() {
        // What the registry learns of from here on may belong to the next life.
        std::uint64_t last_serial = 0;
        edit([&](Primary& /*primary*/) { last_serial = registry_.last_serial; });
        unsigned flags = 0;
        int active = 1;
        if (driver::primary_context_state(device_, &flags, &active) == CUDA_SUCCESS && active == 0) {
            mark_ended(last_serial);
        }
    }

    /// The calling thread holds a reference to it. `may_be_empty` is false if a green context may have begun
    /// it.
    Context retained(CUcontext handle, bool may_be_empty) {
        const unsigned long long driver_id = driver_id_of(handle);
        Context context{handle, device_, Kind::primary};
        edit([&](Primary& primary) {
            ++primary.references;
            Record* const record = registry_.live(handle);
            // The ID decides only beside a release, since a restore from a checkpoint may change it too.
            if (record != nullptr && (std::exchange(record->driver_id, driver_id) == driver_id ||
                                      record->state.outlook == Outlook::safe)) {
                context = record->context;
                return;
            }
            if (record != nullptr) {
                registry_.mark_ended(
                    [this](const Record& each) { return each.ends_with_primary_of(device_); });
            }
            context.began_empty = may_be_empty && (primary.seen_inactive || record != nullptr);
            context = registry_.add(context, driver_id);
        });
        tell_of_ends(registry_);
        tell(&Listener::begins, context);
        lower_outlook([handle](const Primary& /*primary*/, const Record& record) {
            return record.context.handle == handle ? Outlook::may_end : Outlook::will_end;
        });
        return context;
    }

    /// `green` is the context that holds the reference, if any.
    CUresult release(const DriverCall& call, CUcontext green = nullptr) {
        bool last = true;
        edit([&last](Primary& primary) {
            primary.references -= primary.references != 0 ? 1 : 0;
            last = primary.references == 0;
        });
        Life green_life;
        prepare_for_end(registry_, [&](const Record& record) {
            if (record.context.handle == green) {
                green_life = record.context.life;
                return Outlook::will_end;
            }
            if (!record.ends_with_primary_of(device_)) {
                return Outlook::safe;
            }
            return last && record.context.kind != Kind::green ? Outlook::will_end : Outlook::may_end;
        });
        const CUresult result = call();
        if (closed_meanwhile()) {
            return result;
        }
        if (result == CUDA_SUCCESS) {
            edit([&](Primary& /*primary*/) {
                registry_.mark_ended([&](const Record& each) { return each.context.life == green_life; });
            });
        }
        note_if_inactive();
        return result;
    }

    CUresult reset(const DriverCall& call) {
        std::uint64_t last_serial = 0;
        edit([&](Primary& primary) {
            primary.references = 0;  // Too low a count is safe, whatever the driver does with its own.
            last_serial = registry_.last_serial;
        });
        prepare_for_end(registry_, [this](const Record& record) {
            return record.ends_with_primary_of(device_) ? Outlook::will_end : Outlook::safe;
        });
        const CUresult result = call();
        if (!closed_meanwhile() && result == CUDA_SUCCESS) {
            mark_ended(last_serial);
        }
        return result;
    }

private:
    template <typename Action>
    void edit(const Action& action) {
        if (primary_ != nullptr) {
            const std::lock_guard lock(registry_.mutex);
            action(*primary_);
        }
    }

    void mark_ended(std::uint64_t last_serial) {
        edit([&](Primary& primary) {
            primary.seen_inactive = true;
            registry_.mark_ended([&](const Record& each) {
                return each.ends_with_primary_of(device_) && each.context.life.serial() <= last_serial;
            });
        });
    }

    template <typename OutlookOf>
    void lower_outlook(const OutlookOf& outlook_of) {
        note_survivors(registry_, [&](const Record& record) {
            return record.ends_with_primary_of(device_) ? outlook_of(*primary_, record) : Outlook::will_end;
        });
    }

    Registry& registry_;
    CUdevice device_;
    Primary* primary_ = nullptr;
};

/// `is_gone` is asked after a call that succeeded.
template <typename IsGone>
CUresult end_one(const DriverCall& call, CUcontext handle, const IsGone& is_gone) {
    Registry* const registry = open_registry();
    if (registry == nullptr) {
        return end_unfollowed(call);
    }
    const std::optional<Context> context = known(handle);
    if (!context) {
        return call();
    }
    std::optional<PrimaryCall> primary_call;  // It alone may declare such a context safe again.
    if (context->kind != Kind::created) {
        primary_call.emplace(*registry, context->device);
    }
    const auto is_it = [&context](const Record& record) { return record.context.life == context->life; };
    prepare_for_end(*registry,
                    [&](const Record& each) { return is_it(each) ? Outlook::will_end : Outlook::safe; });
    const CUresult result = call();
    if (closed_meanwhile()) {
        return result;
    }
    if (result == CUDA_SUCCESS && is_gone()) {
        const std::lock_guard lock(registry->mutex);
        registry->mark_ended(is_it);
    }
    tell_of_ends(*registry);
    if (!primary_call) {
        note_survivors(*registry,
                       [&](const Record& each) { return is_it(each) ? Outlook::safe : Outlook::will_end; });
    }
    return result;
}

}  // namespace

bool Life::ended() const {
    const pid_t process = all_ended_in.load();
    return state_ != nullptr && (state_->serial.load() != serial_ || (process != 0 && process == ::getpid()));
}

Use::Use(const Life& life, Length length) {
    if (life.state_ != nullptr) {
        // Sequentially consistent: either this sees the outlook, or the call that raised it sees this count.
        count_ = length == Length::brief ? &life.state_->brief_uses : &life.state_->waiting_uses;
        count_->fetch_add(1);
        const Outlook worst = length == Length::brief ? Outlook::safe : Outlook::may_end;
        admitted_ = life.state_->outlook.load() <= worst && !life.ended();
    }
}

Use::~Use() {
    if (count_ != nullptr) {
        count_->fetch_sub(1);
    }
}

void close_for_interrupted_hook() {
    close_at_exit();
    all_ended_in = ::getpid();
}

bool closed() {
    const pid_t first = first_process.load();
    return is_closed.load() || (first != 0 && first != ::getpid());
}

std::optional<Context> known(CUcontext handle) {
    Registry* const registry = open_registry();
    if (registry == nullptr) {
        return std::nullopt;
    }
    const std::lock_guard lock(registry->mutex);
    const Record* const record = registry->live(handle);
    return record != nullptr ? std::optional(record->context) : std::nullopt;
}

std::vector<Context> all_live() {
    std::vector<Context> all;
    if (Registry* const registry = open_registry()) {
        const std::lock_guard lock(registry->mutex);
        for (const Record& record : registry->records) {
            if (record.alive()) {
                all.push_back(record.context);
            }
        }
    }
    return all;
}

std::optional<Context> find(CUcontext handle) {
    std::optional<Context> context = known(handle);
    Registry* const registry = context || handle == nullptr || closed() ? nullptr : &per_process<Registry>();
    const std::optional<CUdevice> device = registry != nullptr ? device_of(handle) : std::nullopt;
    if (!device || !start()) {
        return context;
    }
    const unsigned long long driver_id = driver_id_of(handle);
    {
        const std::lock_guard lock(registry->mutex);
        const Record* const record = registry->live(handle);
        context = record != nullptr ? record->context : registry->add({handle, *device}, driver_id);
    }
    tell_of_ends(*registry);
    tell(&Listener::begins, *context);
    return context;
}

CUresult create(const DriverCall& call, const CUcontext* handle, CUdevice device) {
    const CUresult result = call();
    if (Registry* const registry = result == CUDA_SUCCESS && handle != nullptr ? open_registry() : nullptr) {
        guarded([&] {
            if (start()) {
                begin(*registry, {*handle, device, Kind::created, true});
            }
        });
    }
    return result;
}

CUresult destroy(const DriverCall& call, CUcontext handle) {
    return end_one(call, handle, [] { return true; });
}

// It takes only the current context, which stays current unless this was its last user.
CUresult detach(const DriverCall& call, CUcontext handle) {
    return end_one(call, handle, [handle] { return driver::current_context() != handle; });
}

CUresult retain_primary(const DriverCall& call, const CUcontext* handle, CUdevice device) {
    Registry* const registry = open_registry();
    if (registry == nullptr) {
        return call();
    }
    PrimaryCall primary(*registry, device);
    primary.note_if_inactive();
    const CUresult result = call();
    guarded([&] {
        if (result == CUDA_SUCCESS && handle != nullptr && start()) {
            primary.retained(*handle, true);
        }
    });
    return result;
}

CUresult release_primary(const DriverCall& call, CUdevice device) {
    Registry* const registry = open_registry();
    return registry != nullptr ? PrimaryCall(*registry, device).release(call) : end_unfollowed(call);
}

CUresult reset_primary(const DriverCall& call, CUdevice device) {
    Registry* const registry = open_registry();
    return registry != nullptr ? PrimaryCall(*registry, device).reset(call) : end_unfollowed(call);
}

CUresult create_green(const DriverCall& call, const CUgreenCtx* green, CUdevice device) {
    Registry* const registry = open_registry();
    if (registry == nullptr) {
        return call();
    }
    PrimaryCall primary(*registry, device);
    const CUresult result = call();
    guarded([&] {
        CUcontext handle = nullptr;
        CUcontext primary_handle = nullptr;
        if (result == CUDA_SUCCESS && green != nullptr && start() &&
            driver::context_of_green(&handle, *green) == CUDA_SUCCESS &&
            driver::primary_context_retain(&primary_handle, device) == CUDA_SUCCESS) {
            driver::primary_context_release(device);  // The green context holds a reference of its own.
            const std::uint64_t owner = primary.retained(primary_handle, false).owner;
            begin(*registry, {.handle = handle, .device = device, .kind = Kind::green, .owner = owner});
        }
    });
    return result;
}

CUresult destroy_green(const DriverCall& call, CUgreenCtx green) {
    Registry* const registry = open_registry();
    if (registry == nullptr) {
        return end_unfollowed(call);
    }
    CUcontext handle = nullptr;
    if (driver::context_of_green(&handle, green) != CUDA_SUCCESS) {
        return call();
    }
    const std::optional<Context> context = known(handle);
    const std::optional<CUdevice> device = context ? context->device : device_of(handle);
    return device ? PrimaryCall(*registry, *device).release(call, handle) : call();
}

}  // namespace deft::contexts
