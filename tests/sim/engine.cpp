#include "tests/sim/engine.hpp"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <thread>
#include <utility>

namespace deft::sim {

using namespace std::chrono_literals;

Engine::Engine(int device) : slicer_(device) {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);  // A GPU takes no fault in a registered page whose file is truncated.
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    std::thread([this] { run(); }).detach();
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

OperationPtr Engine::enqueue(Stream& stream, Work work, std::vector<OperationPtr> after) {
    if (stream.queue.empty()) {
        // With no work queue of its own, the stream comes behind any other's event with timing, or last
        // write.
        if (busy_.size() >= driver().work_queues) {
            for (const Stream* other : busy_) {
                std::ranges::copy_if(other->queue, std::back_inserter(after),
                                     [](const OperationPtr& each) { return each->work.timestamps; });
                if (!other->queue.empty() && other->queue.back()->work.writes_word) {
                    after.push_back(other->queue.back());
                }
            }
        }
        busy_.push_back(&stream);
        slicer_.ring();
    } else {
        after.push_back(stream.queue.back());
    }
    return stream.queue.emplace_back(
        std::make_shared<Operation>(Operation{std::move(work), std::move(after), Clock::now()}));
}

std::vector<OperationPtr> Engine::tails(const Context& context,
                                        const std::function<bool(const Stream&)>& wanted) const {
    std::vector<OperationPtr> found;
    for (const Stream* stream : busy_) {
        if (stream->context == &context && wanted(*stream)) {
            found.push_back(stream->queue.back());
        }
    }
    return found;
}

void Engine::run() {
    pthread_setname_np(pthread_self(), "simcuda");
    prctl(PR_SET_TIMERSLACK, 1000);
    this_thread().call = "the GPU";
    while (true) {
        const std::uint32_t doorbell = slicer_.doorbell();
        {
            const std::scoped_lock lock(driver().mutex);
            do {
                now_ = Clock::now();
                advance_streams();
            } while (share_gpu());
        }
        slicer_.sleep(doorbell, wake_);
    }
}

void Engine::advance_streams() {
    for (bool moved = true; moved;) {
        moved = false;
        wake_ = Time::max();
        kernels_.clear();
        for (Stream* stream : busy_) {
            while (!stream->queue.empty() && try_finish(*stream->queue.front())) {
                stream->queue.pop_front();
                moved = true;
            }
        }
    }
    std::erase_if(busy_, [](const Stream* stream) { return stream->queue.empty(); });
}

bool Engine::try_finish(Operation& operation) {
    for (; !operation.after.empty(); operation.after.pop_back()) {
        if (!operation.after.back()->done) {
            wake_ = std::min(wake_, now_ + 1ms);  // It may belong to another GPU's engine.
            return false;
        }
        operation.start = std::max(operation.start, operation.after.back()->end);
    }
    if (operation.work.type == CU_GRAPH_NODE_TYPE_KERNEL) {
        kernels_.push_back(&operation);
        if (!running_since_) {
            return false;
        }
        operation.start = std::max(operation.start, *running_since_);
    }
    if (operation.work.host_function) {
        start_host_function(operation);
    }
    const Time due = operation.start + operation.work.duration;
    if (due > now_) {
        wake_ = std::min(wake_, due);
        return false;
    }
    if (operation.work.until && !poll(operation)) {
        return false;
    }
    if (operation.work.effect) {
        operation.work.effect();
    }
    operation.end = operation.waited ? now_ : due;
    operation.done = true;
    if (operation.awaited) {
        driver().progress.notify_all();
    }
    return true;
}

bool Engine::poll(Operation& operation) {
    if (operation.work.until()) {
        return true;
    }
    operation.waited = true;
    // A long wait is polled less often, so that a crowd of waiting processes leaves the CPUs free.
    wake_ = std::min(wake_, now_ + std::clamp<Clock::duration>((now_ - operation.start) / 16, 100us, 2ms));
    return false;
}

void Engine::start_host_function(Operation& operation) {
    const auto returned = std::make_shared<std::atomic<bool>>(false);
    operation.work.until = [returned] { return returned->load(); };
    std::thread([this, returned, function = std::exchange(operation.work.host_function, nullptr)] {
        this_thread().in_host_function = true;
        function();
        *returned = true;
        slicer_.ring();
    }).detach();
}

/// Takes, keeps or gives up the GPU. True if the streams need another look.
bool Engine::share_gpu() {
    if (kernels_.empty()) {
        slicer_.leave(now_);
        running_since_.reset();
        return false;
    }
    if (!running_since_) {
        running_since_ = slicer_.acquire(now_);
        if (running_since_) {
            return true;
        }
    } else if (!slicer_.keep(now_)) {
        for (Operation* kernel : kernels_) {
            kernel->work.duration -=
                std::clamp(now_ - kernel->start, Clock::duration{0}, kernel->work.duration);
        }
        running_since_.reset();
        return true;
    }
    wake_ = std::min(wake_, slicer_.next_check(now_));
    return false;
}

void take_host_time(Clock::duration time) {
    if (time > 0ns) {
        driver().mutex.unlock();
        std::this_thread::sleep_for(time);
        driver().mutex.lock();
    }
}

void wait_for(const std::vector<OperationPtr>& operations) {
    for (const OperationPtr& operation : operations) {
        operation->awaited = true;
        driver().progress.wait(driver().mutex, [&] { return operation->done; });
    }
}

}  // namespace deft::sim
