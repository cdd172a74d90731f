# Defines cuda_headers. Only headers are used: nothing links against NVIDIA's libraries.
# Run as `cmake -P cmake/CudaHeaders.cmake`, it only tells by its exit code whether there are suitable ones.
set(DEFT_CUDA_INCLUDE_DIR "" CACHE PATH "Folder with cuda.h of CUDA 13.0 or later; searched for if empty")

function(find_cuda_headers result)
  if(DEFT_CUDA_INCLUDE_DIR)
    set(candidates "${DEFT_CUDA_INCLUDE_DIR}")
  else()
    get_filename_component(fetched "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../.deps/cuda/nvidia/cu13" ABSOLUTE)
    set(candidates $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /usr "${fetched}")
    list(TRANSFORM candidates APPEND /include)
  endif()

  set(findings "")
  foreach(folder IN LISTS candidates)
    if(NOT EXISTS "${folder}/cuda.h" OR NOT EXISTS "${folder}/cudaTypedefs.h")
      string(APPEND findings "  ${folder}: no cuda.h with cudaTypedefs.h\n")
      continue()
    endif()
    file(STRINGS "${folder}/cuda.h" definition REGEX "^#define CUDA_VERSION ")
    string(REGEX MATCH "[0-9]+" version "${definition}")
    if(version GREATER_EQUAL 13000)
      message(STATUS "CUDA headers: ${folder} (CUDA_VERSION ${version})")
      set(${result} "${folder}" PARENT_SCOPE)
      return()
    endif()
    string(APPEND findings "  ${folder}: too old (CUDA_VERSION ${version})\n")
  endforeach()

  message(FATAL_ERROR
    "Deft is built with the headers of CUDA 13.0 or later, also for use with CUDA 12 programs.\n"
    "${findings}"
    "Run scripts/build.sh, which downloads them, or pass -DDEFT_CUDA_INCLUDE_DIR=FOLDER.")
endfunction()

find_cuda_headers(cuda_include_dir)
if(NOT CMAKE_SCRIPT_MODE_FILE)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE "${cuda_include_dir}")
endif()
