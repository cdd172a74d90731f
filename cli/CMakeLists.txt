# Nothing here is hot, and full optimisation of the libraries' templates doubles the build time.
add_compile_options($<$<CONFIG:Release>:-O1>)

# What needs neither a command line nor a table, so that unit tests can link it.
set(logic
  common/account_shares.cpp
  common/monitor/accounts.cpp common/preload.cpp common/process_view.cpp common/text_table.cpp common/value_text.cpp
  compare/figures.cpp compare/plan.cpp compare/text.cpp compare/verdict.cpp
  metrics/pod.cpp predict/json.cpp predict/profile_search.cpp predict/report.cpp predict/text.cpp
  status/json.cpp status/swap.cpp status/text.cpp top/line.cpp)
add_library(deft_cli_logic STATIC ${logic})
expose_layer(deft_cli_logic cli)
target_link_libraries(deft_cli_logic PUBLIC deft_config deft_predictor deft_shm nlohmann_json::nlohmann_json)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${logic})
add_executable(deft_cli ${sources})
set_target_properties(deft_cli PROPERTIES OUTPUT_NAME deft RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(deft_cli PRIVATE DEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(deft_cli PRIVATE
  deft_cli_logic deft_placement deft_report deft_shm deft_usage cuda_headers nvml_headers boost_headers CLI11::CLI11)
# The page of deft compare, as a string literal.
file(READ compare/page.html page)
file(CONFIGURE OUTPUT compare_page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS compare/page.html)
target_include_directories(deft_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# The server has one thread, so it needs none of Asio's locks.
set_source_files_properties(metrics/http_server.cpp PROPERTIES
  COMPILE_DEFINITIONS BOOST_ASIO_DISABLE_THREADS SKIP_UNITY_BUILD_INCLUSION ON)

# It is mounted into containers, whose libraries may be missing or older than the build machine's.
target_link_options(deft_cli PRIVATE -static-libstdc++ LINKER:--gc-sections)
target_link_libraries(deft_cli PRIVATE ${cli_system_libraries})
