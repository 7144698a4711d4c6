add_subdirectory(ad-opt)
add_subdirectory(plugin)
add_subdirectory(mlir-plugin)
add_subdirectory(cargo-ad)
