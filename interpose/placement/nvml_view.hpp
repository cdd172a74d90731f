// Makes Python frameworks agree with a pick that has not been made yet.
//
// PyTorch and vLLM count and find devices by applying their own copy of CUDA_VISIBLE_DEVICES to NVML's
// numbering, through ctypes. Deft cannot change that copy, and must not pick in a parent that only counts. So
// it changes the numbering: for lookups from Python alone, and only in a process that has a CUDA runtime
// loaded. nvidia-smi, NCCL and monitors written in Python see every GPU.
#pragma once

namespace deft::placement {

/// What dlsym should give in place of NVML's `symbol`, or null to leave the lookup alone.
void* nvml_stand_in(void* handle, const char* symbol, const void* caller);

}  // namespace deft::placement
