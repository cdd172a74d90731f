#include "interpose/cutting/sole_use.hpp"

#include <atomic>
#include <thread>

#include "interpose/runtime/lifecycle.hpp"
#include "interpose/scheduling/gpu.hpp"
#include "shm/file/clock.hpp"

namespace deft::cutting {
namespace {

constinit std::atomic<bool> has_stalled{false};

scheduler::Member& member_of(const scheduling::Stream* stream) {
    return stream->context.gpu.member();
}

}  // namespace

SoleUse::SoleUse(CUstream handle) : submission_(handle, scheduling::WorkKind::kernel, &has_stalled) {
    scheduling::Stream* const stream = submission_.stream();
    if (stream != nullptr && submission_.outranked() && member_of(stream).tracker().try_exclude_others()) {
        stream_ = stream;
    }
}

SoleUse::~SoleUse() {
    if (stream_ != nullptr) {
        if (!member_of(stream_).tracker().excludes_others()) {
            has_stalled.store(true);
        }
        member_of(stream_).tracker().admit_others();
    }
}

SoleUse::operator bool() const {
    return stream_ != nullptr && submission_.stream() != nullptr && !passing_through() &&
           member_of(stream_).tracker().excludes_others() && scheduling::open_captures.load() == 0;
}

bool SoleUse::keeps_others_waiting() const {
    return member_of(stream_).tracker().snapshot().open_calls() > 1;
}

bool SoleUse::wait_until(const std::function<bool()>& condition, std::chrono::nanoseconds patience) const {
    std::optional<scheduler::ShareKeeper::HostWait> wait;
    std::chrono::nanoseconds finished{-1};
    std::chrono::nanoseconds give_up_at{0};
    while (*this) {
        if (condition()) {
            return true;
        }
        if (!wait) {
            wait.emplace(member_of(stream_).shares());
        }
        member_of(stream_).meter().read_reports();
        if (const auto latest = stream_->queue.finished(); std::exchange(finished, latest) != latest) {
            give_up_at = shm::now() + patience;
        } else if (shm::now() > give_up_at) {
            break;
        }
        std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    return false;
}

bool SoleUse::has_ever_stalled() {
    return has_stalled.load();
}

}  // namespace deft::cutting
