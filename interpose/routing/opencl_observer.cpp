#include "interpose/opencl/observer.hpp"
#ifdef DEFT_RECORDING
#include "interpose/recording/opencl_recorder.hpp"
#endif

namespace deft::opencl {

Observer* observer() {
#ifdef DEFT_RECORDING
    return &recording::opencl_recorder();
#else
    return nullptr;
#endif
}

}  // namespace deft::opencl
