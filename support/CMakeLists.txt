# fmt's packaged library is shared, which libdeft.so must not need.
add_layer(deft_support USES Threads::Threads boost_headers EXCEPT nvml.cpp fmt_library.cpp)
if(fmt_VERSION_MAJOR EQUAL 9)
  target_sources(deft_support PRIVATE fmt_library.cpp)
  set_source_files_properties(fmt_library.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_include_directories(deft_support SYSTEM PUBLIC
    $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  target_link_libraries(deft_support PUBLIC fmt::fmt-header-only)
endif()
# Keeps std::locale, and the global constructors that come with it, out of the preloaded library.
target_compile_definitions(deft_support PUBLIC FMT_STATIC_THOUSANDS_SEPARATOR=0)

add_library(deft_nvml STATIC nvml.cpp)
target_link_libraries(deft_nvml PUBLIC deft_support PRIVATE nvml_headers ${CMAKE_DL_LIBS})
