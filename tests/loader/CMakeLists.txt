# Small C programs and libraries that the pytest files here run with and without the preload.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
add_compile_definitions(_GNU_SOURCE)
# dlsym knows its caller by the return address, which a tail call would give away.
add_compile_options(-fno-optimize-sibling-calls)
add_link_options(LINKER:--no-as-needed)
link_libraries(cuda_headers ${CMAKE_DL_LIBS})

foreach(name first second old plugin cuda_plugin dependency)
  add_library(loader_${name} SHARED module.c)
  target_compile_definitions(loader_${name} PRIVATE FIND=find_from_${name})
endforeach()
target_compile_definitions(loader_old PRIVATE OLD_DLSYM)
target_link_libraries(loader_plugin PRIVATE loader_dependency)

add_executable(loader_lookup lookup.c module.c)
target_compile_definitions(loader_lookup PRIVATE FIND=find_from_program)
target_link_libraries(loader_lookup PRIVATE loader_first loader_old loader_second)
set_target_properties(loader_lookup PROPERTIES ENABLE_EXPORTS ON)

# The same functions under the driver's name and under another.
add_library(loader_impostor SHARED mock_driver.c)
add_library(loader_mock_driver SHARED mock_driver.c)
set_target_properties(loader_mock_driver PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin/mock_driver)
target_link_libraries(loader_cuda_plugin PRIVATE loader_mock_driver)

# Two releases with symbol versions, as the real ones have, and a library that links each.
foreach(release 12 13)
  add_library(loader_cublas${release} SHARED mock_cublas.c)
  target_compile_definitions(loader_cublas${release} PRIVATE RELEASE=${release})
  target_link_options(loader_cublas${release} PRIVATE LINKER:--default-symver)
  set_target_properties(loader_cublas${release} PROPERTIES OUTPUT_NAME cublas SUFFIX .so.${release})
  add_library(loader_user${release} MODULE cublas_user.c)
  target_link_libraries(loader_user${release} PRIVATE loader_cublas${release})
endforeach()
target_link_options(loader_user12 PRIVATE LINKER:-z,lazy)
target_link_options(loader_user13 PRIVATE LINKER:-z,now LINKER:-z,relro)
add_library(loader_other_blas MODULE mock_cublas.c)
target_compile_definitions(loader_other_blas PRIVATE RELEASE=99)

add_library(loader_cpp_plugin MODULE cpp_plugin.cpp)
target_link_libraries(loader_cpp_plugin PRIVATE loader_mock_driver Threads::Threads)

add_executable(loader_direct_call direct_call.c)
add_executable(loader_wide_call wide_call.c)
target_link_libraries(loader_wide_call PRIVATE loader_mock_driver)

foreach(chain next handle dlsym)
  string(TOUPPER ${chain} macro)
  add_library(loader_chain_by_${chain} MODULE interposer.c)
  target_compile_definitions(loader_chain_by_${chain} PRIVATE CHAIN_BY_${macro})
endforeach()

add_library(loader_workload SHARED workload.c)
target_link_libraries(loader_workload PRIVATE simcuda)
add_library(loader_qemu_mremap OBJECT EXCLUDE_FROM_ALL qemu_mremap.c)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  target_link_libraries(loader_workload PRIVATE loader_qemu_mremap)
endif()
add_executable(loader_launcher launcher.c)
target_link_libraries(loader_launcher PRIVATE loader_workload)
# A cross-linker cannot find the simulated driver's libstdc++.
target_link_options(loader_launcher PRIVATE LINKER:--allow-shlib-undefined)

add_executable(loader_signals signals.c)
target_link_libraries(loader_signals PRIVATE simcuda Threads::Threads)
target_link_options(loader_signals PRIVATE LINKER:--allow-shlib-undefined)

add_executable(loader_children children.c)
# Stands for a program of another libc, whose loader could not load Deft.
add_executable(loader_other_libc children.c)
target_link_options(loader_other_libc PRIVATE LINKER:--dynamic-linker=./other-loader)

add_custom_target(loader_programs DEPENDS
  loader_lookup loader_plugin loader_cuda_plugin loader_impostor loader_direct_call loader_launcher
  loader_chain_by_next loader_chain_by_handle loader_chain_by_dlsym loader_cpp_plugin loader_wide_call
  loader_signals loader_children loader_other_libc loader_user12 loader_user13 loader_other_blas)
