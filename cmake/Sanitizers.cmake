# Builds everything with GCC's sanitizers. scripts/sanitize.sh passes this file as CMAKE_PROJECT_deft_INCLUDE.
set(DEFT_SANITIZE "" CACHE STRING "address, which includes undefined behaviour; or thread")

if(DEFT_SANITIZE STREQUAL "address")
  set(sanitizer_flags -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  set(sanitizer_runtime libasan.so)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(DEFT_SANITIZE STREQUAL "thread")
  # It warns of each fence, which it cannot model. Deft's fences order atomics only.
  set(sanitizer_flags -fsanitize=thread -Wno-tsan)
  set(sanitizer_runtime libtsan.so)
  cmake_language(DEFER CALL target_sources deft_support PRIVATE tests/sanitizers/clocklock.c)
  # It takes each clone() for a fork, and loses track of the threads if memory is shared. It misses this alias.
  cmake_language(DEFER CALL set_source_files_properties support/subprocess.cpp
    DIRECTORY support PROPERTIES COMPILE_DEFINITIONS clone=__clone)
else()
  message(FATAL_ERROR "DEFT_SANITIZE takes address or thread, not \"${DEFT_SANITIZE}\"")
endif()
add_compile_options(-O1 -g1 -fno-omit-frame-pointer ${sanitizer_flags})
add_link_options(${sanitizer_flags})
# Optimising the command's templates would take longer than all its tests.
cmake_language(DEFER CALL target_compile_options deft_cli PRIVATE -O0)
cmake_language(DEFER CALL target_compile_options deft_cli_logic PRIVATE -O0)

# The runtime must come before libc, also where the tests preload Deft into Python or a shell. The loader puts
# an auxiliary library ahead of the one that names it.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=${sanitizer_runtime}
  OUTPUT_VARIABLE sanitizer_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
string(APPEND CMAKE_MODULE_LINKER_FLAGS " -Wl,--auxiliary=${sanitizer_runtime}")

# The runtime calls Deft's dlsym and sigaction before it can serve instrumented code.
cmake_language(DEFER CALL set_source_files_properties interpose/driver/loader.cpp interpose/routing/dlsym.cpp
  interpose/routing/library_hooks.cpp interpose/libc/signals.cpp shm/file/bus_handler.cpp shm/file/bus_mask.cpp
  DIRECTORY interpose shm PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
