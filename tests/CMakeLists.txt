add_subdirectory(unit)
add_subdirectory(sim)
add_subdirectory(apps)
add_subdirectory(loader)
