# Uses an installed mlir-ad from C: its plugin and headers, and its C API.
cmake_minimum_required(VERSION 3.20)
project(consumer LANGUAGES C CXX)

find_package(mlir-ad 0.1 REQUIRED COMPONENTS Library)

add_executable(slope slope.c)
target_link_libraries(slope PRIVATE mlir-ad::differentiate)

add_executable(capi capi.c)
target_link_libraries(capi PRIVATE mlir-ad::MLIRADCAPI)
