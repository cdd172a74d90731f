add_library(deft_predictor STATIC
  delay_model.cpp demand.cpp graph_plan.cpp kernel_profile.cpp planner.cpp profile_file.cpp profile_file_name.cpp
  profile_file_read.cpp profile_file_write.cpp requests.cpp rhythm.cpp)
find_package(nlohmann_json REQUIRED)
target_link_libraries(deft_predictor PUBLIC deft_support PRIVATE nlohmann_json::nlohmann_json)
