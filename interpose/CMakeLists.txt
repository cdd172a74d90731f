# The part that needs no driver, for the unit tests.
add_library(deft_interpose_logic STATIC profiling/recorder.cpp scheduling/activity.cpp)
target_sources(deft_interpose_logic PRIVATE memory/budget.cpp memory/holdings.cpp memory/sizes.cpp)
target_sources(deft_interpose_logic PRIVATE lean/cubin.cpp lean/decompress.cpp lean/image.cpp lean/ptx.cpp)
target_sources(deft_interpose_logic PRIVATE parking/footprint.cpp parking/host_memory.cpp tracing/lane.cpp)
target_link_libraries(deft_interpose_logic PUBLIC deft_shm deft_predictor ${CMAKE_DL_LIBS})

add_library(deft_scheduling STATIC
  driver/api.cpp
  graphs/executable.cpp
  graphs/registry.cpp
  graphs/topology.cpp
  graphs/variant.cpp
  graphs/variant_set.cpp
  lean/growth.cpp
  lean/modules.cpp
  lean/stacks.cpp
  memory/arrays.cpp
  memory/cap.cpp
  memory/contexts.cpp
  memory/graph_memory.cpp
  memory/info.cpp
  memory/linear.cpp
  memory/pools.cpp
  memory/retention.cpp
  memory/virtual_memory.cpp
  parking/checkpoint.cpp
  parking/entry.cpp
  parking/imports.cpp
  parking/outside_view.cpp
  parking/parker.cpp
  placement/admission.cpp
  placement/keeping.cpp
  placement/nvml_view.cpp
  placement/start.cpp
  profiling/kernel_names.cpp
  profiling/profile_store.cpp
  profiling/profiler.cpp
  profiling/sampler.cpp
  scheduling/anticipation.cpp
  scheduling/calls.cpp
  scheduling/captures.cpp
  scheduling/completion.cpp
  scheduling/context.cpp
  scheduling/copy_pieces.cpp
  scheduling/gpu.cpp
  scheduling/helper_thread.cpp
  scheduling/planning.cpp
  scheduling/points.cpp
  scheduling/scheduler.cpp
  scheduling/settings.cpp
  scheduling/stream_cache.cpp
  scheduling/streams.cpp
  scheduling/submission.cpp
  scheduling/table_keeper.cpp
  tracing/tracer.cpp)
target_link_libraries(deft_scheduling PUBLIC deft_interpose_logic cuda_headers Threads::Threads)
target_link_libraries(deft_scheduling PRIVATE deft_placement nvml_headers)
target_compile_options(deft_scheduling PUBLIC -fvisibility=hidden -ftls-model=initial-exec)

include(${PROJECT_SOURCE_DIR}/cmake/DriverSymbols.cmake)
write_driver_symbols(${CMAKE_CURRENT_BINARY_DIR}/generated/driver_symbols.hpp)

function(deft_add_preload target file_name directory)
  add_library(${target} MODULE
    driver/loader.cpp routing/dlsym.cpp routing/hooks.cpp routing/passages.cpp routing/routes.cpp)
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
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete LINKER:--gc-sections LINKER:--as-needed)
endfunction()

deft_add_preload(deft_preload deft ${PROJECT_BINARY_DIR})

# The same with the recorder, for `deft report`.
add_library(deft_recording STATIC
  recording/call_stacks.cpp recording/calls.cpp recording/recorder.cpp recording/recording_file.cpp
  recording/stopwatch.cpp recording/transfer.cpp recording/work_table.cpp)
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
