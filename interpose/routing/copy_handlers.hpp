// What the hooks of copies and fills do around the real call.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>

#include "interpose/routing/handlers.hpp"
#include "interpose/scheduling/copy_pieces.hpp"

namespace deft::routing::handlers {

using Copy = Submit<WorkKind::copy>;

/// From one plain range of memory to another.
struct LinearCopy {
    template <typename Target, typename Source, typename... Stream>
    static CUresult call(Real<Target, Source, std::size_t, Stream...> real, Target target, Source source,
                         std::size_t size, Stream... stream) {
        Submission submission(stream_of(real, target, source, size, stream...), WorkKind::copy);
        const auto to = std::bit_cast<CUdeviceptr>(target);
        const auto from = std::bit_cast<CUdeviceptr>(source);
        const std::size_t piece = submission.outranked() ? scheduling::copy_piece_size(to, from, size) : size;
        for (std::size_t done = 0;; done += piece) {
            const std::size_t part = std::min(piece, size - done);
            if (submission.needs_preparing()) {
                submission.prepare(describe(real.name, part));
            }
            const CUresult result = real.function(std::bit_cast<Target>(to + done),
                                                  std::bit_cast<Source>(from + done), part, stream...);
            if (result != CUDA_SUCCESS || done + part == size) {
                return submission.conclude(result);
            }
            submission.piece_submitted();
        }
    }
};

template <typename Handler>
struct Blocking {
    template <typename... Args>
    static CUresult call(Real<Args...> real, Args... args) {
        const CUresult result = Handler::call(real, args...);
        scheduling::check_for_completion();
        return result;
    }
};

using BlockingCopy = Blocking<Copy>;
using BlockingLinearCopy = Blocking<LinearCopy>;

}  // namespace deft::routing::handlers
