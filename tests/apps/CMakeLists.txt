find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

foreach(name kernels recursion)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.ptx)
  file(READ ${name}.ptx PTX)
  file(CONFIGURE OUTPUT ${name}.inc CONTENT "R\"ptx(@PTX@)ptx\"\n" @ONLY)
endforeach()

add_library(cuda_imports MODULE imports.cpp)
target_link_libraries(cuda_imports PRIVATE cuda_headers simcuda)
target_link_options(cuda_imports PRIVATE -Wl,--no-as-needed)

add_library(cuda_at_load MODULE start_at_load.cpp)
target_link_libraries(cuda_at_load PRIVATE cuda_headers simcuda)

file(GLOB commands CONFIGURE_DEPENDS *_commands.cpp)
add_executable(cuda_client client.cpp driver.cpp main.cpp ${commands})
target_include_directories(cuda_client PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cuda_client PRIVATE
  cuda_headers CLI11::CLI11 nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
target_compile_options(cuda_client PRIVATE -O0)  # It only forwards calls, and builds much faster this way.
add_dependencies(cuda_client cuda_imports cuda_at_load)

add_library(heap_meter MODULE heap_meter.c)
target_compile_options(heap_meter PRIVATE -fno-sanitize=all)
add_dependencies(cuda_client heap_meter)

# Its file name is what tells Deft that its CUDA calls are part of OpenCL.
add_library(nvidia-opencl-mock MODULE opencl_mock.c)
target_link_libraries(nvidia-opencl-mock PRIVATE cuda_headers opencl_headers Threads::Threads ${CMAKE_DL_LIBS})
# The tests link it, since the build needs no OpenCL loader.
add_library(eight_devices OBJECT ${PROJECT_SOURCE_DIR}/examples/eight_devices.c)
target_link_libraries(eight_devices PRIVATE opencl_headers)

foreach(target cuda_client nvidia-opencl-mock cuda_imports cuda_at_load heap_meter)
  target_compile_definitions(${target} PRIVATE __CUDA_API_VERSION_INTERNAL)
  # No run path: LD_LIBRARY_PATH alone chooses between the simulated and the real driver.
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
endforeach()
