add_library(deft_support STATIC log.cpp option_table.cpp options.cpp text.cpp values.cpp)
target_sources(deft_support PRIVATE account.cpp ceilings.cpp config_file.cpp file.cpp)
target_link_libraries(deft_support PUBLIC fmt::fmt-header-only Threads::Threads)
# Keeps std::locale, and the global constructors that come with it, out of the preloaded library.
target_compile_definitions(deft_support PUBLIC FMT_STATIC_THOUSANDS_SEPARATOR=0)

add_library(deft_nvml STATIC nvml.cpp)
target_link_libraries(deft_nvml PUBLIC deft_support PRIVATE nvml_headers ${CMAKE_DL_LIBS})
