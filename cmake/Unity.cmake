# Parsing the same library headers for each file takes most of a build's time, and of clang-tidy's. So builds with tests
# compile the command and the test programs many files at a time. The preloaded libraries are built as they ship, file
# by file, except for scripts/lint.sh, which sets CMAKE_UNITY_BUILD.
set_target_properties(deft_cli deft_cli_logic simcuda cuda_client unit_tests
  PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 16)
set_target_properties(loader_lookup PROPERTIES UNITY_BUILD OFF)

function(compile_alone target)
  get_target_property(folder ${target} SOURCE_DIR)
  list(TRANSFORM ARGN PREPEND ${folder}/)
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# It sets a macro before it includes Catch2.
compile_alone(unit_tests main.cpp)
# Each shares a file-local name with another file of its target. Add a file here if the compiler reports such a clash.
compile_alone(deft_config ceilings.cpp)
compile_alone(deft_shm table/inspect.cpp reservations/ledger.cpp table/membership.cpp)
compile_alone(deft_preload routing/routes.cpp)
compile_alone(deft_cli_logic status/json.cpp status/text.cpp)
compile_alone(deft_cli report/json.cpp)
compile_alone(cuda_client copy_commands.cpp graph_commands.cpp serve_commands.cpp)
