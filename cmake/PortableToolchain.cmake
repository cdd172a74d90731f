# Builds for glibc 2.28 with DEFT_TOOLCHAIN, a folder that scripts/lib/toolchain.sh fills and names after the
# target's architecture.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES DEFT_TOOLCHAIN)
set(CMAKE_SYSTEM_NAME Linux)
get_filename_component(CMAKE_SYSTEM_PROCESSOR "${DEFT_TOOLCHAIN}" NAME)

set(CMAKE_C_COMPILER ${DEFT_TOOLCHAIN}/gcc/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${DEFT_TOOLCHAIN}/gcc/bin/${CMAKE_SYSTEM_PROCESSOR}-conda-linux-gnu-g++)
set(CMAKE_CXX_STANDARD_INCLUDE_DIRECTORIES ${DEFT_TOOLCHAIN}/debian/usr/include)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "\"-specs=${DEFT_TOOLCHAIN}/gcc/plain.specs\" -Wl,--as-needed")
endforeach()

# Nothing may come from the build machine, whose glibc is newer.
set(CMAKE_FIND_ROOT_PATH ${DEFT_TOOLCHAIN}/gcc ${DEFT_TOOLCHAIN}/debian)
set(CMAKE_LIBRARY_PATH /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
