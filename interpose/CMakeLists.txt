# The part that needs no driver, for the unit tests.
set(logic
  lean/cubin.cpp lean/decompress.cpp lean/image.cpp lean/ptx.cpp
  memory/budget.cpp memory/holdings.cpp memory/sizes.cpp
  parking/footprint.cpp parking/host_memory.cpp)
add_library(deft_interpose_logic STATIC ${logic})
target_link_libraries(deft_interpose_logic PUBLIC deft_scheduler ${CMAKE_DL_LIBS})
expose_layer(deft_interpose_logic interpose)

# What defines exported symbols is compiled into each library. The recorder is only in that of `deft report`.
file(GLOB entry_points CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} routing/*.cpp libc/*.cpp driver/loader.cpp
  driver/symbols.cpp)
file(GLOB recorder CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} recording/*.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${logic} ${entry_points} ${recorder})
add_library(deft_scheduling STATIC ${sources})
target_link_libraries(deft_scheduling PUBLIC deft_interpose_logic cuda_headers opencl_headers Threads::Threads)
target_link_libraries(deft_scheduling PRIVATE deft_placement nvml_headers)
target_compile_options(deft_scheduling PUBLIC -fvisibility=hidden -ftls-model=initial-exec)

include(${PROJECT_SOURCE_DIR}/cmake/DriverSymbols.cmake)
write_driver_symbols(${CMAKE_CURRENT_BINARY_DIR}/generated/driver_symbols.hpp)

function(deft_add_preload target file_name directory)
  add_library(${target} MODULE ${entry_points})
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
  target_link_libraries(${target} PRIVATE deft_scheduling ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file_name}
    LIBRARY_OUTPUT_DIRECTORY ${directory}
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  # libgcc stays shared: with a static copy, an exception or pthread_exit that unwinds through a hook aborts.
  target_link_options(${target} PRIVATE
    -static-libstdc++
    LINKER:--exclude-libs,ALL
    LINKER:--entry=deft_print_free_memory  # See parking/nvml_probe.hpp.
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete LINKER:--gc-sections LINKER:--as-needed)
endfunction()

deft_add_preload(deft_preload deft ${PROJECT_BINARY_DIR})

# The same with the recorder, for `deft report`.
add_library(deft_recording STATIC ${recorder})
target_link_libraries(deft_recording PUBLIC deft_report deft_scheduling)
deft_add_preload(deft_report_preload deft-report ${PROJECT_BINARY_DIR})
target_link_libraries(deft_report_preload PRIVATE deft_recording)
target_compile_definitions(deft_report_preload PRIVATE DEFT_RECORDING)

if(DEFT_BUILD_TESTS)
  # Shows that symbol routing does not lean on the optimiser's tail calls.
  deft_add_preload(deft_unoptimised deft_O0 ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(deft_unoptimised PRIVATE -O0)
  set_target_properties(deft_unoptimised PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
endif()
