# fmt's packaged library is shared, which libdeft.so must not need.
add_layer(deft_support USES Threads::Threads boost_headers fmt::fmt-header-only EXCEPT nvml.cpp)
# Keeps std::locale, and the global constructors that come with it, out of the preloaded library.
target_compile_definitions(deft_support PUBLIC FMT_STATIC_THOUSANDS_SEPARATOR=0)

add_library(deft_nvml STATIC nvml.cpp)
target_link_libraries(deft_nvml PUBLIC deft_support PRIVATE nvml_headers ${CMAKE_DL_LIBS})
