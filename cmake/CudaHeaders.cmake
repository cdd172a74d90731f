# Defines cuda_headers. Only headers are used: nothing links against NVIDIA's libraries.
find_path(DEFT_CUDA_INCLUDE_DIR cudaTypedefs.h
  HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda
  PATH_SUFFIXES include
  REQUIRED)
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${DEFT_CUDA_INCLUDE_DIR})
