# cmake/Sanitizers.cmake links it in. An ordinary build has it only for clang-tidy's sake.
add_library(clocklock OBJECT EXCLUDE_FROM_ALL clocklock.c)
