# Names all that is missing at once, and how to get it: a build by pip has no script that installs it.
set(missing "")
foreach(package fmt CLI11 nlohmann_json)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
# Only its headers, so the many ways in which releases of CMake and Boost find its libraries do not matter.
find_path(DEFT_BOOST_INCLUDE_DIR boost/beast/http.hpp)
if(NOT DEFT_BOOST_INCLUDE_DIR)
  list(APPEND missing Boost)
endif()
foreach(name ncursesw tinfo)
  find_library(DEFT_LIBRARY_${name} NAMES lib${name}.a ${name})
  if(NOT DEFT_LIBRARY_${name})
    list(APPEND missing lib${name})
  endif()
  list(APPEND cli_system_libraries ${DEFT_LIBRARY_${name}})
endforeach()

if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "Deft's build lacks the development files of: ${missing}. On Debian or Ubuntu:\n"
    "  apt-get install libfmt-dev libcli11-dev nlohmann-json3-dev libncurses-dev libboost-dev\n")
endif()

add_library(boost_headers INTERFACE)
target_include_directories(boost_headers SYSTEM INTERFACE ${DEFT_BOOST_INCLUDE_DIR})
