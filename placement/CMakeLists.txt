add_library(deft_placement STATIC environment.cpp explain.cpp placer.cpp snapshot.cpp waiting.cpp)
target_link_libraries(deft_placement PUBLIC deft_nvml deft_shm)
