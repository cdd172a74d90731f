// What the hooks of copies and fills do around the real call.
#pragma once

#include <bit>
#include <cstddef>
#include <functional>
#include <type_traits>

#include "interpose/routing/handlers.hpp"
#include "interpose/scheduling/copy_pieces.hpp"

namespace deft::routing::handlers {

using Copy = Submit<WorkKind::copy>;

struct BlockingCopy {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const CUresult result = copy(real, args...);
        scheduling::check_for_completion();
        return result;
    }

private:
    template <typename... Args>
    static CUresult copy(Real<Args...> real, Args... args) {
        Submission submission(stream_of(real, args...), WorkKind::copy, real.name);
        submission.prepare(describe(real.name, args...));
        const auto call = [&] { return real.function(args...); };
        return submission.conclude(scheduling::host_waits(std::cref(call)));
    }
};

/// From one plain range of memory to another. Not for blocking calls, which would keep other threads out.
struct CopyInPieces {
    template <typename Target, typename Source>
    static CUresult call(Real<Target, Source, std::size_t, CUstream> real, Target target, Source source,
                         std::size_t size, CUstream handle) {
        Submission submission(stream_of(real, target, source, size, handle), WorkKind::copy, real.name);
        const auto to = std::bit_cast<CUdeviceptr>(target);
        const auto from = std::bit_cast<CUdeviceptr>(source);
        scheduling::CopyPieces pieces(submission.outranked() ? submission.stream() : nullptr, to, from, size);
        for (std::size_t done = 0;;) {
            const std::size_t piece = pieces.next(size - done);
            submission.prepare(describe(real.name, piece));
            const auto copy = [&] {
                return real.function(std::bit_cast<Target>(to + done), std::bit_cast<Source>(from + done),
                                     piece, handle);
            };
            // A copy to the host fetches a result, and blocks if the memory is pageable.
            const CUresult result =
                std::is_pointer_v<Target> ? scheduling::host_waits(std::cref(copy)) : copy();
            done += piece;
            if (result != CUDA_SUCCESS || done == size) {
                return submission.conclude(result);
            }
            submission.piece_submitted();
        }
    }
};

}  // namespace deft::routing::handlers
