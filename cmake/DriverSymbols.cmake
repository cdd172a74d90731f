# Writes a header that lists the symbol of every driver function that cuda.h declares, in all its versions.
function(write_driver_symbols header)
  set(cuda_h "${cuda_include_dir}/cuda.h")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${cuda_h}")
  # For the test of scripts/unclassified_functions.py.
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/cuda_include_dir.txt" CONTENT "${cuda_include_dir}\n")
  file(READ "${cuda_h}" text)
  set(name "cu[A-Z][A-Za-z0-9_]+")
  string(REGEX MATCHALL "__CUDA_API_PT(DS|SZ)\\(${name}\\)|(CUDAAPI[ \n]+|define +${name} +)${name}" mentions "${text}")

  # Of the other headers only cudaProfiler.h matters: graphics keep a process from parking anyway.
  set(symbols cuProfilerStart cuProfilerStop)
  foreach(mention IN LISTS mentions)
    if(mention MATCHES "PT(DS|SZ)\\((${name})")
      string(TOLOWER "${CMAKE_MATCH_1}" suffix)
      list(APPEND symbols ${CMAKE_MATCH_2} ${CMAKE_MATCH_2}_pt${suffix})
    elseif(mention MATCHES "[ \n](${name})$")
      list(APPEND symbols ${CMAKE_MATCH_1})
    endif()
  endforeach()
  list(REMOVE_ITEM symbols cuGetProcAddress_v2_ptsz)  # An inline function.
  list(REMOVE_DUPLICATES symbols)
  list(SORT symbols)

  set(count 0)
  set(rows "")
  foreach(symbol IN LISTS symbols)
    string(APPEND rows " \\\n    F(${count}, ${symbol})")
    math(EXPR count "${count} + 1")
  endforeach()
  file(CONFIGURE OUTPUT "${header}" @ONLY CONTENT
    "#pragma once\n#define DEFT_DRIVER_SYMBOL_COUNT @count@\n#define DEFT_FOR_EACH_DRIVER_SYMBOL(F)@rows@\n")
endfunction()
