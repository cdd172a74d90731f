add_library(deft_policy STATIC gap_bridge.cpp min_share.cpp)
