// Arrays and mipmapped arrays. They only take memory: four bytes a channel, for the first level.
#include <algorithm>

#include "tests/sim/capacity.hpp"
#include "tests/sim/capture.hpp"
#include "tests/sim/entry.hpp"

namespace deft::sim {
namespace {

struct Array : Owned {
    std::unique_ptr<Backing> backing;
};

std::vector<Array*>& arrays() {
    static auto* const all = new std::vector<Array*>;
    return *all;
}

template <typename Handle>
void create(Handle* handle, const CUDA_ARRAY3D_DESCRIPTOR& shape) {
    const int device = context_of().device;
    check_unsafe_call();
    require(handle != nullptr && shape.Width > 0);
    require(shape.NumChannels == 1 || shape.NumChannels == 2 || shape.NumChannels == 4);
    const std::size_t size = shape.Width * std::max<std::size_t>(shape.Height, 1) *
                             std::max<std::size_t>(shape.Depth, 1) * shape.NumChannels * 4;
    auto backing =
        std::make_unique<Backing>(device, (shape.Flags & CUDA_ARRAY3D_DEFERRED_MAPPING) != 0 ? 0 : size);
    hand_out(handle, arrays().emplace_back(new Array{{}, std::move(backing)}));
}

void destroy(Array& array) {
    check_unsafe_call();
    array.backing.reset();
    array.destroyed = true;
}

}  // namespace

void free_arrays_of(const Context& context) {
    for (Array* array : arrays()) {
        if (array->context == &context) {
            array->backing.reset();
        }
    }
}

SIM_ENTRY(cuArrayCreate, 3020, cuArrayCreate_v2, (CUarray * array, const CUDA_ARRAY_DESCRIPTOR* shape), {
    create(array, {shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0});
})

SIM_ENTRY(cuArray3DCreate, 3020, cuArray3DCreate_v2, (CUarray * array, const CUDA_ARRAY3D_DESCRIPTOR* shape),
          { create(array, *shape); })

SIM_ENTRY(cuMipmappedArrayCreate, 5000, cuMipmappedArrayCreate,
          (CUmipmappedArray * array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned),
          { create(array, *shape); })

SIM_ENTRY(cuArrayDestroy, 2000, cuArrayDestroy, (CUarray array), { destroy(object_of<Array>(array)); })

SIM_ENTRY(cuMipmappedArrayDestroy, 5000, cuMipmappedArrayDestroy, (CUmipmappedArray array),
          { destroy(object_of<Array>(array)); })

}  // namespace deft::sim
