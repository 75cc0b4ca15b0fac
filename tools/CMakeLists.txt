add_subdirectory(luminal-opt)
add_subdirectory(luminal-runner)
