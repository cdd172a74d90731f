// What the hooks of copies and fills do around the real call.
#pragma once

#include <bit>
#include <cstddef>

#include "interpose/routing/handlers.hpp"
#include "interpose/scheduling/copy_pieces.hpp"

namespace deft::routing::handlers {

using Copy = Submit<WorkKind::copy>;

struct BlockingCopy {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const CUresult result = Copy::call(real, args...);
        scheduling::check_for_completion();
        return result;
    }
};

/// From one plain range of memory to another. Not for blocking calls, which would keep other threads out.
struct CopyInPieces {
    template <typename Target, typename Source>
    static CUresult call(Real<Target, Source, std::size_t, CUstream> real, Target target, Source source,
                         std::size_t size, CUstream handle) {
        Submission submission(stream_of(real, target, source, size, handle), WorkKind::copy);
        const auto to = std::bit_cast<CUdeviceptr>(target);
        const auto from = std::bit_cast<CUdeviceptr>(source);
        scheduling::CopyPieces pieces(submission.outranked() ? submission.stream() : nullptr, to, from, size);
        for (std::size_t done = 0;;) {
            const std::size_t piece = pieces.next(size - done);
            submission.prepare(describe(real.name, piece));
            const CUresult result = real.function(std::bit_cast<Target>(to + done),
                                                  std::bit_cast<Source>(from + done), piece, handle);
            done += piece;
            if (result != CUDA_SUCCESS || done == size) {
                return submission.conclude(result);
            }
            submission.piece_submitted();
        }
    }
};

}  // namespace deft::routing::handlers
