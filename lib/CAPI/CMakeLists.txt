# Upstream ships its C API only as archives that would bring a second, static
# MLIR with them. So this library holds the parts that its users need.
add_library(MLIRADCAPI SHARED AD.cpp)
target_link_libraries(MLIRADCAPI PRIVATE MLIRAD)
foreach(part IR Transforms Target ExecutionEngine)
  target_link_options(MLIRADCAPI PRIVATE
    "LINKER:--whole-archive,$<TARGET_FILE:MLIRCAPI${part}>,--no-whole-archive")
endforeach()
target_link_options(MLIRADCAPI PRIVATE LINKER:--no-undefined)
