add_subdirectory(ad-opt)
add_subdirectory(plugin)
