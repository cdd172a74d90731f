# libFuzzer targets, which scripts/fuzz.sh builds and runs. An ordinary build has them only for clang-tidy's sake.
option(DEFT_FUZZ "Instrument the fuzzers and the libraries that they read with; needs clang" OFF)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(fuzzers fuzz_options fuzz_config fuzz_profile fuzz_table fuzz_usage)
foreach(fuzzer IN LISTS fuzzers)
  add_executable(${fuzzer} EXCLUDE_FROM_ALL ${fuzzer}.cpp)
endforeach()
target_link_libraries(fuzz_options PRIVATE deft_config)
target_link_libraries(fuzz_config PRIVATE deft_config)
target_link_libraries(fuzz_profile PRIVATE deft_cli_logic)
target_link_libraries(fuzz_table PRIVATE deft_cli_logic deft_placement deft_scheduler)
target_link_libraries(fuzz_usage PRIVATE deft_usage)

if(DEFT_FUZZ)
  set(from_cli gpus/json.cpp gpus/report.cpp gpus/text.cpp common/survey.cpp)
  list(TRANSFORM from_cli PREPEND ${PROJECT_SOURCE_DIR}/cli/)
  target_sources(fuzz_table PRIVATE ${from_cli})
  target_link_libraries(fuzz_table PRIVATE -Wl,--no-as-needed simnvml)

  foreach(target IN LISTS fuzzers ITEMS
      deft_support deft_config deft_policy deft_predictor deft_shm deft_scheduler deft_placement deft_usage
      deft_cli_logic)
    target_compile_options(${target} PRIVATE
      -O1 -gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
      -Wno-deprecated-declarations)  # It warns inside libstdc++ 12.
    target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer,address,undefined)
  endforeach()
endif()
