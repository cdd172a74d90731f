add_library(deft_policy STATIC gap_bridge.cpp min_share.cpp occupancy.cpp placement.cpp visibility.cpp)
target_link_libraries(deft_policy PUBLIC deft_support)
