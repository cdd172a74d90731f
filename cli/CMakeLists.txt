find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# What needs neither a command line nor a table, so that unit tests can link it.
add_library(deft_cli_logic STATIC
  predict_json.cpp predict_report.cpp predict_text.cpp preload.cpp process_view.cpp profile_search.cpp
  status_json.cpp status_text.cpp text_table.cpp value_text.cpp)
target_link_libraries(deft_cli_logic PUBLIC deft_predictor deft_support nlohmann_json::nlohmann_json)

add_executable(deft_cli main.cpp option_flags.cpp predict.cpp run.cpp set.cpp status.cpp survey.cpp)
target_sources(deft_cli PRIVATE gpus.cpp gpus_json.cpp gpus_report.cpp gpus_text.cpp reserve.cpp)
target_sources(deft_cli PRIVATE launch.cpp
  report/child.cpp report/command.cpp report/json.cpp report/recordings.cpp report/symbols.cpp report/text.cpp)
set_target_properties(deft_cli PROPERTIES OUTPUT_NAME deft RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(deft_cli PRIVATE DEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(deft_cli PRIVATE deft_cli_logic deft_placement deft_report deft_shm CLI11::CLI11)
# It is mounted into containers whose libstdc++ may be older than the build machine's.
target_link_options(deft_cli PRIVATE -static-libstdc++ LINKER:--gc-sections)
