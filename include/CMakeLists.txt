add_subdirectory(Dialect)
add_subdirectory(Parallel)
add_subdirectory(Passes)
