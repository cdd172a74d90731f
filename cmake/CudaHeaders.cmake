# Defines cuda_headers and nvml_headers. Only headers are used: nothing links against NVIDIA's libraries.
# Run as `cmake -P cmake/CudaHeaders.cmake`, it only tells by its exit code whether there are suitable ones.
set(DEFT_CUDA_INCLUDE_DIR "" CACHE PATH "Folder with cuda.h of CUDA 13.5 or later; searched for if empty")

get_filename_component(fetched "${CMAKE_CURRENT_LIST_DIR}/../.deps/cuda/nvidia/cu13" ABSOLUTE)
set(usual_folders $ENV{CUDA_HOME} $ENV{CUDA_PATH} /usr/local/cuda /usr "${fetched}")
foreach(prefix IN LISTS CMAKE_PREFIX_PATH)  # In a build by pip, one of these has NVIDIA's wheels.
  list(APPEND usual_folders "${prefix}/nvidia/cu13")
endforeach()
list(TRANSFORM usual_folders APPEND /include)

function(find_cuda_headers result)
  if(DEFT_CUDA_INCLUDE_DIR)
    set(candidates "${DEFT_CUDA_INCLUDE_DIR}")
  else()
    set(candidates ${usual_folders})
  endif()

  set(findings "")
  foreach(folder IN LISTS candidates)
    if(NOT EXISTS "${folder}/cuda.h" OR NOT EXISTS "${folder}/cudaTypedefs.h")
      string(APPEND findings "  ${folder}: no cuda.h with cudaTypedefs.h\n")
      continue()
    endif()
    file(STRINGS "${folder}/cuda.h" definition REGEX "^#define CUDA_VERSION ")
    string(REGEX MATCH "[0-9]+" version "${definition}")
    if(version GREATER_EQUAL 13050)
      message(STATUS "CUDA headers: ${folder} (CUDA_VERSION ${version})")
      set(${result} "${folder}" PARENT_SCOPE)
      return()
    endif()
    string(APPEND findings "  ${folder}: too old (CUDA_VERSION ${version})\n")
  endforeach()

  message(FATAL_ERROR
    "Deft is built with the headers of CUDA 13.5 or later, also for use with CUDA 12 programs.\n"
    "${findings}"
    "Run scripts/build.sh, which downloads them, or pass -DDEFT_CUDA_INCLUDE_DIR=FOLDER.")
endfunction()

# Some toolkits are installed without it, so it need not lie beside cuda.h.
function(find_nvml_header result)
  foreach(folder IN LISTS cuda_include_dir usual_folders)
    if(EXISTS "${folder}/nvml.h")
      file(STRINGS "${folder}/nvml.h" recent REGEX "nvmlDeviceGetComputeRunningProcesses_v3")
      if(recent)
        set(${result} "${folder}" PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
  message(FATAL_ERROR
    "Deft is built with nvml.h of CUDA 12 or later. Run scripts/build.sh, which downloads it, or put it beside cuda.h.")
endfunction()

find_cuda_headers(cuda_include_dir)
find_nvml_header(nvml_include_dir)
if(NOT CMAKE_SCRIPT_MODE_FILE)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE "${cuda_include_dir}")
  add_library(nvml_headers INTERFACE)
  target_include_directories(nvml_headers SYSTEM INTERFACE "${nvml_include_dir}")
endif()
