// Arrays and mipmapped arrays under a cap.
#include "interpose/memory/admission.hpp"
#include "interpose/memory/calls.hpp"
#include "interpose/memory/sizes.hpp"

namespace deft::memory {
namespace {

std::uint64_t element_bits(CUarray_format format, std::uint64_t channels) {
    // clang-format off
    switch (format) {
        case CU_AD_FORMAT_UNSIGNED_INT8: case CU_AD_FORMAT_SIGNED_INT8:
        case CU_AD_FORMAT_UNORM_INT8X1: case CU_AD_FORMAT_UNORM_INT8X2: case CU_AD_FORMAT_UNORM_INT8X4:
        case CU_AD_FORMAT_SNORM_INT8X1: case CU_AD_FORMAT_SNORM_INT8X2: case CU_AD_FORMAT_SNORM_INT8X4:
        case CU_AD_FORMAT_UNORM_INT_101010_2:
            return 8 * channels;
        case CU_AD_FORMAT_UNSIGNED_INT32: case CU_AD_FORMAT_SIGNED_INT32: case CU_AD_FORMAT_FLOAT:
            return 32 * channels;
        case CU_AD_FORMAT_BC1_UNORM: case CU_AD_FORMAT_BC1_UNORM_SRGB:
        case CU_AD_FORMAT_BC4_UNORM: case CU_AD_FORMAT_BC4_SNORM:
            return 4;
        case CU_AD_FORMAT_BC2_UNORM: case CU_AD_FORMAT_BC2_UNORM_SRGB:
        case CU_AD_FORMAT_BC3_UNORM: case CU_AD_FORMAT_BC3_UNORM_SRGB:
        case CU_AD_FORMAT_BC5_UNORM: case CU_AD_FORMAT_BC5_SNORM:
        case CU_AD_FORMAT_BC6H_UF16: case CU_AD_FORMAT_BC6H_SF16:
        case CU_AD_FORMAT_BC7_UNORM: case CU_AD_FORMAT_BC7_UNORM_SRGB:
            return 8;
        case CU_AD_FORMAT_NV12:
            return 12;
        default:  // Those of 16 bits, and a bound for the other video formats.
            return 16 * channels;
    }
    // clang-format on
}

std::uint64_t bytes_of(const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
    // These two get their memory from cuMemCreate, where it counts.
    constexpr unsigned without_memory = CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING;
    constexpr unsigned layered = CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP;
    if (shape == nullptr || (shape->Flags & without_memory) != 0) {
        return 0;
    }
    return array_footprint({element_bits(shape->Format, shape->NumChannels), shape->Width, shape->Height,
                            shape->Depth, (shape->Flags & layered) != 0, levels});
}

/// The rules for shapes are many, so the driver judges a twin that has no memory.
template <typename Array, typename Create, typename Destroy, typename... Levels>
bool twin_is_rejected(CUDA_ARRAY3D_DESCRIPTOR shape, Create& create, Destroy& destroy, Levels... levels) {
    const driver::Scope scope(driver::current_context());
    shape.Flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
    Array twin = nullptr;
    return create(&twin, &shape, levels...) != CUDA_SUCCESS || destroy(twin) != CUDA_SUCCESS;
}

}  // namespace

CUresult create_array(Cap& cap, const DriverCall& call, CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape) {
    if (shape == nullptr) {
        return call();
    }
    const CUDA_ARRAY3D_DESCRIPTOR flat{shape->Width, shape->Height, 0, shape->Format, shape->NumChannels, 0};
    return create_3d_array(cap, call, array, &flat);
}

CUresult create_3d_array(Cap& cap, const DriverCall& call, CUarray* array,
                         const CUDA_ARRAY3D_DESCRIPTOR* shape) {
    const auto in_doubt = [shape] {
        return shape == nullptr ||
               twin_is_rejected<CUarray>(*shape, driver::array_create, driver::array_destroy);
    };
    return allocate_in_context(cap, call, Kind::array, array, bytes_of(shape, 1), in_doubt,
                               driver::array_destroy);
}

CUresult create_mipmapped(Cap& cap, const DriverCall& call, CUmipmappedArray* array,
                          const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels) {
    const auto in_doubt = [shape, levels] {
        return shape == nullptr || twin_is_rejected<CUmipmappedArray>(*shape, driver::mipmapped_create,
                                                                      driver::mipmapped_destroy, levels);
    };
    return allocate_in_context(cap, call, Kind::mipmapped_array, array, bytes_of(shape, levels), in_doubt,
                               driver::mipmapped_destroy);
}

CUresult destroy_array(Cap& cap, const DriverCall& call, CUarray array) {
    return give_back(cap, call, cap.holdings.take(Kind::array, id_of(array)));
}

CUresult destroy_mipmapped(Cap& cap, const DriverCall& call, CUmipmappedArray array) {
    return give_back(cap, call, cap.holdings.take(Kind::mipmapped_array, id_of(array)));
}

}  // namespace deft::memory
