#include "interpose/swapping/mover.hpp"

#include <algorithm>
#include <atomic>
#include <functional>
#include <thread>

#include "interpose/driver/api.hpp"
#include "interpose/swapping/host_buffers.hpp"
#include "shm/file/bus_mask.hpp"

namespace deft::swapping {
namespace {

/// Makes the calls in turn, up to the first that fails.
template <typename... Calls>
CUresult in_turn(const Calls&... calls) {
    CUresult result = CUDA_SUCCESS;
    static_cast<void>((((result = calls()) == CUDA_SUCCESS) && ...));
    return result;
}

CUresult attach(const Mapping& mapping, Handle real) {
    CUresult result = driver::memory_map(mapping.address, mapping.bytes, 0, real, 0);
    if (result == CUDA_SUCCESS && !mapping.access.empty()) {
        result = driver::memory_set_access(mapping.address, mapping.bytes, mapping.access.data(),
                                           mapping.access.size());
        if (result != CUDA_SUCCESS) {
            driver::memory_unmap(mapping.address, mapping.bytes);
        }
    }
    return result;
}

CUresult detach(const Mapping& mapping, Handle /*real*/) {
    return driver::memory_unmap(mapping.address, mapping.bytes);
}

/// Does `step` for all of the piece's mappings, or for none.
CUresult for_all_mappings(const Piece& piece, CUresult (&step)(const Mapping&, Handle),
                          CUresult (&undo)(const Mapping&, Handle)) {
    for (std::size_t done = 0; done < piece.mappings.size(); ++done) {
        if (const CUresult result = step(piece.mappings[done], piece.real); result != CUDA_SUCCESS) {
            for (const Mapping& mapping : std::span(piece.mappings).first(done)) {
                undo(mapping, piece.real);
            }
            return result;
        }
    }
    return CUDA_SUCCESS;
}

/// The legacy stream is idle, and unlike a new one it needs no device memory.
CUresult copy_at(CUdeviceptr address, const Piece& piece, bool to_host) {
    const CUresult result =
        to_host ? driver::copy_to_host(piece.on_host, address, piece.bytes, CU_STREAM_LEGACY)
                : driver::copy_to_device(address, piece.on_host, piece.bytes, CU_STREAM_LEGACY);
    return result == CUDA_SUCCESS ? driver::stream_synchronize(CU_STREAM_LEGACY) : result;
}

CUresult copy(const Piece& piece, bool to_host) {
    const CUmemAccessDesc own{piece.properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    const auto is_own = [&own](const CUmemAccessDesc& access) {
        return access.location.type == own.location.type && access.location.id == own.location.id &&
               access.flags == own.flags;
    };
    for (const Mapping& mapping : piece.mappings) {
        if (mapping.bytes == piece.bytes && std::ranges::any_of(mapping.access, is_own)) {
            return copy_at(mapping.address, piece, to_host);
        }
    }
    // The application has not mapped all of it for its own device.
    CUdeviceptr address = 0;
    CUresult result = driver::address_reserve(&address, piece.bytes, 0, 0, 0);
    if (result == CUDA_SUCCESS) {
        result = driver::memory_map(address, piece.bytes, 0, piece.real, 0);
        if (result == CUDA_SUCCESS) {
            result = in_turn([&] { return driver::memory_set_access(address, piece.bytes, &own, 1); },
                             [&] { return copy_at(address, piece, to_host); });
            driver::memory_unmap(address, piece.bytes);
        }
        driver::address_free(address, piece.bytes);
    }
    return result;
}

CUresult move_one_out(Piece& piece, const contexts::Context& context) {
    piece.on_host = take_host_buffer(piece.bytes, context);
    if (piece.on_host == nullptr) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    const CUresult result =
        in_turn([&] { return copy(piece, true); }, [&] { return for_all_mappings(piece, detach, attach); });
    if (result == CUDA_SUCCESS) {
        driver::handle_release(std::exchange(piece.real, 0));
    } else {
        make_spare(std::exchange(piece.on_host, nullptr));
    }
    return result;
}

CUresult move_one_in(Piece& piece) {
    CUresult result = driver::handle_create(&piece.real, piece.bytes, &piece.properties, 0);
    if (result != CUDA_SUCCESS) {
        return result;
    }
    result = for_all_mappings(piece, attach, detach);
    if (result == CUDA_SUCCESS) {
        result = copy(piece, false);
        if (result == CUDA_SUCCESS) {
            make_spare(std::exchange(piece.on_host, nullptr));
            return result;
        }
        for_all_mappings(piece, detach, attach);
    }
    driver::handle_release(std::exchange(piece.real, 0));
    return result;
}

/// Pinning takes ten times as long as copying, so several threads do it. They take no signal, not even
/// SIGBUS, so `move` must touch no shared file.
CUresult side_by_side(CUcontext context, std::span<Piece* const> pieces,
                      const std::function<CUresult(Piece&)>& move) {
    std::atomic<std::size_t> next{0};
    std::atomic<CUresult> first_error{CUDA_SUCCESS};
    const auto work = [&] {
        const driver::Scope scope(context);
        for (std::size_t index = next++; index < pieces.size() && first_error == CUDA_SUCCESS;
             index = next++) {
            CUresult none = CUDA_SUCCESS;
            first_error.compare_exchange_strong(none, move(*pieces[index]));
        }
    };
    const auto threads = std::min<std::size_t>({8, pieces.size(), std::thread::hardware_concurrency()});
    std::vector<std::thread> helpers;
    helpers.reserve(threads);
    try {
        while (helpers.size() + 1 < threads) {
            helpers.push_back(shm::thread_without_signals(work));
        }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads do the same work.
    }
    work();
    for (std::thread& helper : helpers) {
        helper.join();
    }
    return first_error;
}

}  // namespace

std::vector<Piece*> pieces_for(std::vector<Piece*> candidates, std::uint64_t bytes, std::uint64_t most) {
    std::ranges::stable_sort(candidates, std::greater(), &Piece::bytes);
    std::vector<Piece*> chosen;
    std::uint64_t sum = 0;
    Piece* smallest_left = nullptr;
    for (Piece* piece : candidates) {
        if (sum + piece->bytes <= std::min(bytes, most)) {
            chosen.push_back(piece);
            sum += piece->bytes;
        } else {
            smallest_left = piece;
        }
    }
    if (sum < bytes && smallest_left != nullptr && sum + smallest_left->bytes <= most) {
        chosen.push_back(smallest_left);
    }
    return chosen;
}

CUresult move_out(const contexts::Context& context, std::span<Piece* const> pieces) {
    return side_by_side(context.handle, pieces,
                        [&context](Piece& piece) { return move_one_out(piece, context); });
}

CUresult move_in(const contexts::Context& context, std::span<Piece* const> pieces) {
    return side_by_side(context.handle, pieces, move_one_in);
}

}  // namespace deft::swapping
