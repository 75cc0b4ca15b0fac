add_subdirectory(luminal-opt)
