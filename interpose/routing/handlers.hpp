// What each kind of hook does around the real call. A handler finds its arguments by their types, so one
// serves every signature of its kind.
#pragma once

#include <cstddef>
#include <list>
#include <type_traits>

#include "interpose/cutting/scratch.hpp"
#include "interpose/cutting/watch.hpp"
#include "interpose/driver/api.hpp"
#include "interpose/routing/routes.hpp"
#include "interpose/runtime/lifecycle.hpp"
#include "interpose/runtime/settings.hpp"
#include "interpose/scheduling/calls.hpp"
#include "interpose/scheduling/submission.hpp"

namespace deft::routing::handlers {

using scheduling::Submission;
using scheduling::WorkKind;

/// The function that a hook stands in for.
template <typename... Args>
struct Real {
    CUresult (*function)(Args...);
    bool per_thread;  ///< Stream 0 is the calling thread's own stream.
    const char* name;
};

template <typename Handler, typename... Kinds>
inline constexpr bool is_one_of = (std::is_same_v<Handler, Kinds> || ...);

struct Forward {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        return real.function(args...);
    }
};

/// The same, for a call that the recorder counts as an allocation.
struct Allocate : Forward {};

/// The stream that a call works on, never as the ambiguous 0.
template <typename... Args>
CUstream stream_of(const Real<Args...>& real, Args... args) {
    CUstream stream = nullptr;
    [[maybe_unused]] const auto look_at = [&stream]<typename Arg>(Arg arg) {
        if constexpr (std::is_same_v<Arg, CUstream>) {
            stream = arg;
        } else if constexpr (std::is_same_v<Arg, const CUlaunchConfig*>) {
            stream = arg != nullptr ? arg->hStream : nullptr;
        }
    };
    (look_at(args), ...);
    if (stream != nullptr) {
        return stream;
    }
    return real.per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

/// Picks out the arguments that bear on a duration: function, graph, shape and size, but no address.
template <typename... Args>
scheduling::Work describe(const char* call, Args... args) {
    static_assert(!std::is_same_v<CUdeviceptr, std::size_t>, "addresses and sizes are told apart by type");
    scheduling::Work work{call};
    const auto look_at = [&work]<typename Arg>(Arg arg) {
        if constexpr (std::is_same_v<Arg, CUfunction>) {
            work.function = arg;
        } else if constexpr (std::is_same_v<Arg, CUgraphExec>) {
            work.shape = reinterpret_cast<std::uintptr_t>(arg);
        } else if constexpr (std::is_same_v<Arg, unsigned> || std::is_same_v<Arg, std::size_t>) {
            work.shape = predictor::combine(work.shape, arg);
        } else if constexpr (std::is_same_v<Arg, const CUlaunchConfig*>) {
            if (arg != nullptr) {
                work = describe(work.call, arg->gridDimX, arg->gridDimY, arg->gridDimZ, arg->blockDimX,
                                arg->blockDimY, arg->blockDimZ, arg->sharedMemBytes);
            }
        }
    };
    (look_at(args), ...);
    return work;
}

template <WorkKind Kind>
struct Submit {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const scheduling::Work work = describe(real.name, args...);
        Submission submission(stream_of(real, args...), Kind,
                              Kind == WorkKind::kernel ? static_cast<const void*>(work.function) : real.name);
        if (cutting::watch != nullptr) [[unlikely]] {
            cutting::watch->prepare(submission, work, stream_of(real, args...), cutting::launch_in(args...));
        } else {
            submission.prepare(work);
        }
        return submission.conclude(real.function(args...));
    }
};

using Launch = Submit<WorkKind::kernel>;

struct LaunchOnMany {
    template <typename Real>
    static CUresult call(Real real, CUDA_LAUNCH_PARAMS* launches, unsigned count, unsigned flags) {
        std::list<Submission> submissions;
        guarded([&] {
            for (unsigned i = 0; launches != nullptr && i < count && launches[i].hStream != nullptr; ++i) {
                const CUDA_LAUNCH_PARAMS& launch = launches[i];
                Submission& submission =
                    submissions.emplace_back(launch.hStream, WorkKind::kernel, launch.function);
                submission.prepare(
                    describe(real.name, launch.function, launch.gridDimX, launch.gridDimY, launch.gridDimZ));
            }
        });
        const CUresult result = real.function(launches, count, flags);
        for (Submission& submission : submissions) {
            submission.conclude(result);
        }
        return result;
    }
};

struct BeginCapture {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        scheduling::capture_begins(stream_of(real, args...));
        cutting::wait_out_scratch();
        const CUresult result = real.function(args...);
        if (result != CUDA_SUCCESS) {
            scheduling::capture_ended(stream_of(real, args...));
        }
        return result;
    }
};

/// Such a stream records its work for a graphics API to run later, and takes neither gates nor waits.
struct BeginGraphicsCapture {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        give_up("Deft cannot schedule streams that are captured into a graphics API");
        return real.function(args...);
    }
};

struct EndCapture {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        // The result does not tell: some errors end the capture, and others leave it open.
        CUstream stream = stream_of(real, args...);
        const bool was_capturing = !driver::runs_work(stream);
        const CUresult result = real.function(args...);
        if (was_capturing && driver::runs_work(stream)) {
            scheduling::capture_ended(stream);
        }
        return result;
    }
};

struct LookUpFunction {
    template <typename... Status>
    static CUresult call(Real<const char*, void**, int, cuuint64_t, Status...> real, const char* name,
                         void** function, int version, cuuint64_t flags, Status... status) {
        const CUresult result = real.function(name, function, version, flags, status...);
        if (result == CUDA_SUCCESS && name != nullptr && function != nullptr && *function != nullptr) {
            GetProcAddress get_proc_address;
            if constexpr (sizeof...(Status) == 0) {
                get_proc_address.without_status = real.function;
            } else {
                get_proc_address.with_status = real.function;
            }
            *function = route_lookup(get_proc_address, name, version, *function);
        }
        return result;
    }
};

}  // namespace deft::routing::handlers
