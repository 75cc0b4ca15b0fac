add_subdirectory(luminal-opt)
add_subdirectory(luminal-plugin)
add_subdirectory(luminal-runner)
add_subdirectory(luminal-worker)
