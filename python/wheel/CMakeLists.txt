# Stands in for the top-level project to make a wheel of a finished build,
# without compiling anything. `make wheel` uses it.

cmake_minimum_required(VERSION 3.20)
project(mlir-ad-wheel LANGUAGES NONE)

find_package(Python3 REQUIRED COMPONENTS Interpreter)
if(NOT EXISTS ${MLIR_AD_BUILD}/python/mlir_ad/_native.${Python3_SOABI}.so)
  message(FATAL_ERROR "MLIR_AD_BUILD='${MLIR_AD_BUILD}' is not a build with the "
                      "package for Python ${Python3_VERSION}; run `make` with that Python")
endif()
add_custom_target(ADPython)
include(Contents.cmake)
