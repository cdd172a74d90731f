add_library(deft_shm STATIC
  clock.cpp container.cpp futex.cpp gates.cpp inspect.cpp ledger.cpp membership.cpp rotation.cpp
  seat.cpp shared_file.cpp turns.cpp watch.cpp)
target_link_libraries(deft_shm PUBLIC deft_support deft_policy)
