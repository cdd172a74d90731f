# Nothing here is hot, and full optimisation of those two libraries' templates doubles the build time.
add_compile_options($<$<CONFIG:Release>:-O1>)

# What needs neither a command line nor a table, so that unit tests can link it.
add_library(deft_cli_logic STATIC
  predict_json.cpp predict_report.cpp predict_text.cpp preload.cpp process_view.cpp profile_search.cpp
  status_json.cpp status_text.cpp text_table.cpp value_text.cpp
  metrics/pod.cpp monitor/accounts.cpp top/line.cpp)
target_link_libraries(deft_cli_logic PUBLIC deft_predictor deft_support nlohmann_json::nlohmann_json)

add_executable(deft_cli
  gpus.cpp gpus_json.cpp gpus_report.cpp gpus_text.cpp launch.cpp main.cpp option_flags.cpp predict.cpp reserve.cpp
  run.cpp set.cpp setup.cpp status.cpp survey.cpp
  doctor/command.cpp doctor/driver_probes.cpp doctor/finding.cpp doctor/gpu.cpp doctor/installation.cpp
  doctor/probe.cpp doctor/settings.cpp doctor/table.cpp
  help/completion.cpp help/manual.cpp
  metrics/command.cpp metrics/families.cpp metrics/formats.cpp metrics/old_glibc.cpp metrics/server.cpp
  monitor/monitor.cpp monitor/sensors.cpp
  report/child.cpp report/command.cpp report/json.cpp report/recordings.cpp report/symbols.cpp report/text.cpp
  top/command.cpp top/device_panel.cpp top/json.cpp top/live_view.cpp top/page.cpp top/priority_prompt.cpp
  top/process_table.cpp top/terminal.cpp)
set_target_properties(deft_cli PROPERTIES OUTPUT_NAME deft RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(deft_cli PRIVATE DEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(deft_cli PRIVATE
  deft_cli_logic deft_placement deft_report deft_shm cuda_headers nvml_headers CLI11::CLI11)

# It is mounted into containers, whose libraries may be missing or older than the build machine's.
target_link_options(deft_cli PRIVATE -static-libstdc++ LINKER:--gc-sections)
target_link_libraries(deft_cli PRIVATE ${cli_system_libraries})
