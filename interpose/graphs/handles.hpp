// Graph objects that Deft owns, and how it gives a graph up.
#pragma once

#include <memory>
#include <type_traits>

#include "interpose/driver/api.hpp"
#include "shm/table/graph_limit.hpp"

namespace deft::graphs {

using Limit = shm::GraphLimit;

/// Thrown when a graph cannot have gates inside. It then runs as the application made it.
struct Unusable {
    Limit limit;
};

inline void check(CUresult result, Limit limit = Limit::refused) {
    if (result != CUDA_SUCCESS) {
        throw Unusable{limit};
    }
}

struct Destroy {
    void operator()(CUgraph graph) const { driver::graph_destroy(graph); }
    void operator()(CUgraphExec executable) const { driver::executable_destroy(executable); }
    void operator()(CUevent event) const { driver::event_destroy(event); }
};

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy>;

/// Forgets a handle that ended with its context.
template <typename Object>
void abandon(std::unique_ptr<Object, Destroy>& handle) {
    [[maybe_unused]] const Object* dead = handle.release();
}

inline Owned<CUevent> create_event(unsigned flags) {
    CUevent event = nullptr;
    check(driver::event_create(&event, flags));
    return Owned<CUevent>(event);
}

}  // namespace deft::graphs
