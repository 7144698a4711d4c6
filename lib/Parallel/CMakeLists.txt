# The runtime is written in C, and compiled in as MLIR.
find_program(MLIR_AD_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(MLIR_AD_TRANSLATE mlir-translate HINTS ${LLVM_TOOLS_BINARY_DIR}
             REQUIRED)
set(runtime ${CMAKE_CURRENT_BINARY_DIR}/Runtime)
add_custom_command(
  OUTPUT ${runtime}.inc
  COMMAND ${MLIR_AD_CLANG} -O2 -fPIC -fno-strict-aliasing -fno-vectorize
          -fno-slp-vectorize -fno-unroll-loops -Wall -Wextra -S -emit-llvm
          ${CMAKE_CURRENT_SOURCE_DIR}/Runtime/Runtime.c -o ${runtime}.ll
  COMMAND ${MLIR_AD_TRANSLATE} --import-llvm ${runtime}.ll -o ${runtime}.mlir
  COMMAND ${CMAKE_COMMAND} -DINPUT=${runtime}.mlir -DOUTPUT=${runtime}.inc -P
          ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS Runtime/Runtime.c Runtime/Layout.h Runtime/Sums.h Runtime/Waiting.h
          ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
add_custom_target(MLIRADParallelRuntime DEPENDS ${runtime}.inc)
add_dependencies(MLIRAD MLIRADParallelRuntime)
set_source_files_properties(
  Helpers.cpp TARGET_DIRECTORY MLIRAD
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

mlir_ad_sources(
  Access.cpp
  Atomics.cpp
  Calls.cpp
  Helpers.cpp
  LinearForm.cpp
  Loops.cpp
  Lower.cpp
  Nests.cpp
  Ops.cpp
  Ordering.cpp
  Prepare.cpp
  Races.cpp
  Ranges.cpp
  Rules.cpp
  Tensors.cpp)
