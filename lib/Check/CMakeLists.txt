set(runtime ${CMAKE_CURRENT_BINARY_DIR}/CheckRuntime)
# Lifetime markers, which inlining adds too, would not survive the bufferization
# of a module with tensors.
add_custom_command(
  OUTPUT ${runtime}.inc
  COMMAND ${MLIR_AD_CLANG} -O1 -fPIC -fno-builtin -Wall -Wextra -c -emit-llvm
          -Xclang -disable-lifetime-markers -fno-inline
          ${CMAKE_CURRENT_SOURCE_DIR}/Runtime/Runtime.c -o ${runtime}.bc
  COMMAND ${CMAKE_COMMAND} -DINPUT=${runtime}.bc -DOUTPUT=${runtime}.inc -P
          ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS Runtime/Compare.c Runtime/Protocol.h Runtime/Runs.c Runtime/Runtime.c
          Runtime/State.h Runtime/Survey.c ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
add_custom_target(MLIRADCheckRuntime DEPENDS ${runtime}.inc)
add_dependencies(MLIRAD MLIRADCheckRuntime)
set_source_files_properties(
  CheckedModule.cpp TARGET_DIRECTORY MLIRAD
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

mlir_ad_sources(CheckedModule.cpp InsertChecks.cpp WatchMemory.cpp)
