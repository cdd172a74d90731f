#include "interpose/recording/opencl_recorder.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <cstring>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "interpose/opencl/identity.hpp"
#include "interpose/recording/call_stacks.hpp"
#include "interpose/recording/recording_file.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"

namespace deft::recording {
namespace {

using opencl::info;
using opencl::Span;
using opencl::vendor_of;
using report::OpenclCause;

/// By their places in the recording.
using DeviceSet = std::bitset<decltype(report::OpenclRecord::devices)::capacity>;

/// Where a buffer's content is, if the vendor keeps a buffer and its sub-buffers together.
struct Whereabouts {
    DeviceSet current;
    DeviceSet ever;

    /// True if it must come back to a device that has had it before.
    bool use_on(std::size_t device, bool writes) {
        const bool returns = ever[device] && !current[device];
        current = (writes ? DeviceSet() : current).set(device);
        ever.set(device);
        return returns;
    }
};

struct BufferUse {
    std::shared_ptr<Whereabouts> whereabouts;  ///< Null for an argument that is no buffer.
    bool writes = false;
};

struct Feeder {
    DeviceSet devices;
    std::chrono::nanoseconds time{0};
};

/// Its lock is never held during a call to the vendor or the loader. A handle's entry stays until the vendor
/// gives that handle out again.
class OpenclRecorder final : public opencl::Observer {
    void memory_made(cl_mem memory) override {
        const auto get = vendor_of(memory).clGetMemObjectInfo;
        auto* const parent = info<cl_mem>(get, memory, CL_MEM_ASSOCIATED_MEMOBJECT);
        const bool writable = (info<cl_mem_flags>(get, memory, CL_MEM_FLAGS) & CL_MEM_READ_ONLY) == 0;
        const std::lock_guard lock(mutex_);
        const auto shared = use_of(parent).whereabouts;
        buffers_[memory] = {shared != nullptr ? shared : std::make_shared<Whereabouts>(), writable};
    }

    void argument_set(cl_kernel kernel, cl_uint index, std::size_t size, const void* value) override {
        void* handle = nullptr;
        if (size == sizeof handle && value != nullptr) {
            std::memcpy(static_cast<void*>(&handle), value, size);
        }
        const std::lock_guard lock(mutex_);
        std::vector<BufferUse>& arguments = arguments_[kernel];
        arguments.resize(std::max<std::size_t>(arguments.size(), index + 1));
        arguments[index] = use_of(static_cast<cl_mem>(handle));
    }

    void compiled(const Span& span) override {
        const std::lock_guard lock(mutex_);
        if (record_ != nullptr) {
            add_to(OpenclCause::compilation, span);
            extend_to(span);
        }
    }

    void waited(const char* call, const Span& span) override {
        std::unique_lock lock(mutex_);
        if (record_ != nullptr) {
            extend_to(span);
            lock.unlock();
            add_stack(call, span, 0);
        }
    }

    void enqueued(const opencl::Work& work, const Span& span) override {
        const cl_icd_dispatch& vendor = vendor_of(work.queue);
        auto* const device = info<cl_device_id>(vendor.clGetCommandQueueInfo, work.queue, CL_QUEUE_DEVICE);
        const bool is_kernel = work.kernel != nullptr;
        std::string name =
            is_kernel ? opencl::text_info(vendor.clGetKernelInfo, work.kernel, CL_KERNEL_FUNCTION_NAME) : "";
        const cl_uint arguments =
            is_kernel ? info<cl_uint>(vendor.clGetKernelInfo, work.kernel, CL_KERNEL_NUM_ARGS) : 0;
        settings();  // Reading them may take the loader's lock.
        std::unique_lock lock(mutex_);
        start(span, lock);
        const auto place = record_ != nullptr ? place_of(device, lock) : std::nullopt;
        if (!place) {
            return;
        }
        const std::chrono::nanoseconds time = span.end - span.begin;
        report::OpenclDeviceRecord& totals = record_->devices.items.at(*place);
        totals.enqueues.add(time);
        totals.longest = std::max(totals.longest, time);
        totals.launches += is_kernel ? 1 : 0;
        extend_to(span);
        const bool moves = use_buffers(work, arguments, *place);
        if (is_kernel && launched_.emplace(*place, std::move(name)).second) {
            add_to(OpenclCause::compilation, span);
        } else {
            if (is_kernel) {
                totals.launch_times.add(time);
            }
            if (moves) {
                ++totals.moves;
                add_to(OpenclCause::moving_buffers, span);
            }
            if (work.blocking) {
                add_to(OpenclCause::blocking_transfers, span);
            }
            note_feeding(*place, time);
        }
        lock.unlock();
        add_stack(work.call, span, *place + 1);
    }

    /// It may release the lock for a while.
    void start(const Span& first, std::unique_lock<std::mutex>& lock) {
        report::Recording* const recording = !std::exchange(tried_, true) ? create_recording() : nullptr;
        if (recording == nullptr) {
            return;
        }
        began_ = first.begin;
        record_ = &recording->opencl;
        lock.unlock();  // Other threads go without stacks meanwhile, since they may hold the loader's lock.
        ::pthread_atfork(nullptr, nullptr, pass_through);  // Or a child would write to this recording.
        stacks_.store(new CallStacks(*recording));
        lock.lock();
    }

    /// Call it under no lock.
    void add_stack(const char* call, const Span& span, std::size_t device) {
        if (CallStacks* const stacks = stacks_.load()) {
            stacks->add(call, span.end - span.begin, static_cast<std::uint32_t>(device));
        }
    }

    /// It may release the lock for a while. Empty if the recording is full.
    std::optional<std::size_t> place_of(cl_device_id device, std::unique_lock<std::mutex>& lock) {
        if (std::ranges::find(devices_, device) == devices_.end()) {
            lock.unlock();
            const opencl::Identity identity = opencl::identify(device);
            lock.lock();
            auto* const added = std::ranges::count(devices_, device) == 0 ? record_->devices.add() : nullptr;
            if (added != nullptr) {
                added->number = identity.number;
                added->uuid.assign(identity.uuid);
                added->name.assign(identity.model);
                devices_.push_back(device);
            }
        }
        const auto found = std::ranges::find(devices_, device);
        return found != devices_.end() ? std::optional<std::size_t>(found - devices_.begin()) : std::nullopt;
    }

    // The rest need the lock.

    BufferUse use_of(cl_mem memory) const {
        const auto found = buffers_.find(memory);
        return found != buffers_.end() ? found->second : BufferUse{};
    }

    /// True if any of them moves.
    bool use_buffers(const opencl::Work& work, std::size_t argument_count, std::size_t device) {
        bool moves = false;
        const auto use = [&](const BufferUse& buffer, bool writes) {
            moves = (buffer.whereabouts != nullptr && buffer.whereabouts->use_on(device, writes)) || moves;
        };
        use(use_of(work.source), false);
        use(use_of(work.target), true);
        const std::vector<BufferUse>& arguments = arguments_[work.kernel];
        for (std::size_t index = 0; index < std::min(argument_count, arguments.size()); ++index) {
            use(arguments[index], arguments[index].writes);
        }
        return moves;
    }

    report::CallTally& tally_of(OpenclCause cause) {
        return record_->causes.at(static_cast<std::size_t>(cause));
    }

    void add_to(OpenclCause cause, const Span& span) { tally_of(cause).add(span.end - span.begin); }

    void extend_to(const Span& span) {
        record_->working_time = std::max(record_->working_time, span.end - began_);
    }

    void note_feeding(std::size_t device, std::chrono::nanoseconds time) {
        Feeder& feeder = feeders_[::syscall(SYS_gettid)];
        feeder.devices.set(device);
        feeder.time += time;
        if (report::CallTally& worst = tally_of(OpenclCause::one_thread);
            feeder.devices.count() > 1 && feeder.time > worst.time) {
            worst = {feeder.devices.count(), feeder.time};
        }
    }

    std::atomic<CallStacks*> stacks_{nullptr};

    std::mutex mutex_;
    bool tried_ = false;
    report::OpenclRecord* record_ = nullptr;
    std::chrono::nanoseconds began_{0};
    std::vector<cl_device_id> devices_;  ///< By place.
    std::map<cl_mem, BufferUse> buffers_;
    std::map<cl_kernel, std::vector<BufferUse>> arguments_;
    std::set<std::pair<std::size_t, std::string>> launched_;
    std::map<long, Feeder> feeders_;  ///< By the kernel's number for the thread, which is not soon reused.
};

}  // namespace

opencl::Observer& opencl_recorder() {
    static auto* const recorder = new OpenclRecorder;
    return *recorder;
}

}  // namespace deft::recording
