find_package(Catch2 REQUIRED)

file(GLOB unit_test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(unit_tests ${unit_test_sources})
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
target_compile_definitions(unit_tests PRIVATE DEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Optimising Catch2's macros costs more build time than it saves in running them.
target_compile_options(unit_tests PRIVATE -O0)

target_link_libraries(unit_tests PRIVATE deft_report deft_usage deft_interpose_logic deft_cli_logic Catch2::Catch2)

add_test(NAME unit_tests COMMAND unit_tests)
