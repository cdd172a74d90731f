# A simulated libcuda.so.1, used through LD_LIBRARY_PATH. README.md describes it.
add_library(simcuda SHARED
  capture.cpp context.cpp copy.cpp device.cpp engine.cpp entry.cpp event.cpp executable.cpp
  graph.cpp launch.cpp memory.cpp state.cpp stream.cpp time_slicer.cpp)
target_sources(simcuda PRIVATE array.cpp capacity.cpp checkpoint.cpp pool.cpp virtual_memory.cpp)
target_link_libraries(simcuda PRIVATE sim_machine cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
# This makes cuda.h declare every version of a function under its real symbol name.
target_compile_definitions(simcuda PRIVATE __CUDA_API_VERSION_INTERNAL)
# As in the real driver, cuGetProcAddress must give the library's own functions, not a preload's.
target_link_options(simcuda PRIVATE -Wl,-Bsymbolic -Wl,-z,nodelete -Wl,--no-undefined
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(simcuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)

# A simulated cuBLAS, with cuBLASLt in it. Its arithmetic is real, and so is always optimised.
add_library(simcublas SHARED cublas.cpp)
target_link_libraries(simcublas PRIVATE simcuda cuda_headers)
target_compile_options(simcublas PRIVATE -O3 -fno-sanitize=all)
target_link_options(simcublas PRIVATE -Wl,-Bsymbolic)
set_target_properties(simcublas PROPERTIES
  OUTPUT_NAME cublas SOVERSION 13 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim UNITY_BUILD OFF)

# It checks nothing where the real headers are not installed.
add_library(cublas_declarations OBJECT cublas_declarations.cpp)
find_path(DEFT_CUBLAS_INCLUDE_DIR cublasLt.h PATHS ${usual_folders} NO_DEFAULT_PATH)
if(DEFT_CUBLAS_INCLUDE_DIR AND NOT DEFT_TOOLCHAIN)
  target_include_directories(cublas_declarations SYSTEM PRIVATE ${DEFT_CUBLAS_INCLUDE_DIR})
  target_compile_definitions(cublas_declarations PRIVATE DEFT_HAS_CUBLAS_HEADERS)
endif()

add_library(sim_machine STATIC machine.cpp)
target_compile_options(sim_machine PRIVATE -fvisibility=hidden)

# A simulated libnvidia-ml.so.1 for the same machine.
add_library(simnvml SHARED nvml.cpp)
target_link_libraries(simnvml PRIVATE sim_machine nvml_headers)
target_link_options(simnvml PRIVATE -Wl,-Bsymbolic -Wl,--no-undefined)
set_target_properties(simnvml PROPERTIES
  OUTPUT_NAME nvidia-ml SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)

add_executable(simsmi smi.cpp)
target_link_libraries(simsmi PRIVATE sim_machine)
set_target_properties(simsmi PROPERTIES OUTPUT_NAME nvidia-smi RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sim)
