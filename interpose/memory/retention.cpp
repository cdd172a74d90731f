#include "interpose/memory/retention.hpp"

#include "interpose/driver/api.hpp"

namespace deft::memory {
namespace {

/// In relaxed capture mode, since any stream may be capturing.
template <typename Query, typename Trim>
Retention retention_by(Query query, Trim trim) {
    return {[query]() -> std::optional<std::uint64_t> {
                const driver::Scope scope(driver::current_context());
                cuuint64_t bytes = 0;
                return query(&bytes) == CUDA_SUCCESS ? std::optional(bytes) : std::nullopt;
            },
            [trim] {
                const driver::Scope scope(driver::current_context());
                trim();
            }};
}

}  // namespace

Retention retention_of_pool(CUmemoryPool pool) {
    const auto query = [pool](cuuint64_t* bytes) {
        return driver::pool_attribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, bytes);
    };
    return retention_by(query, [pool] { driver::pool_trim(pool, 0); });
}

Retention retention_of_graphs(const SharedDevice& device) {
    const auto query = [&device](cuuint64_t* bytes) {
        return driver::graph_memory_attribute(device.ordinal(), CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                                              bytes);
    };
    return retention_by(query, [&device] { driver::graph_memory_trim(device.ordinal()); });
}

}  // namespace deft::memory
