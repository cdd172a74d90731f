add_library(deft_report STATIC breakdown.cpp diagnosis.cpp timeline.cpp)
target_link_libraries(deft_report PUBLIC deft_support)
