# The models stay unoptimised: they are prepared like the user's own code.
set(models ${CMAKE_CURRENT_BINARY_DIR}/Models.bc)
add_custom_command(
  OUTPUT ${models}
  COMMAND ${MLIR_AD_CLANG} -O0 -fno-builtin -fexceptions -Wall -Wextra -c
          -emit-llvm ${CMAKE_CURRENT_SOURCE_DIR}/Models/Models.c -o ${models}
  DEPENDS Models/Models.c Models/Containers.c Models/Memory.c Models/Sort.c)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/Models.inc)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${models} -DOUTPUT=${embedded} -P
          ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${models} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
add_custom_target(MLIRADModels DEPENDS ${embedded})
add_dependencies(MLIRAD MLIRADModels)
set_source_files_properties(
  Models.cpp TARGET_DIRECTORY MLIRAD
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

mlir_ad_sources(
  ABI.cpp
  Adapter.cpp
  Annotations.cpp
  BitEdits.cpp
  ByteCopies.cpp
  CallGraph.cpp
  Copier.cpp
  CustomRules.cpp
  Diagnostics.cpp
  HugeFunctions.cpp
  Import.cpp
  Intrinsics.cpp
  LinkBack.cpp
  LinkInputs.cpp
  LinkTime.cpp
  LLVMIR.cpp
  Loops.cpp
  Models.cpp
  OpenMP.cpp
  Orders.cpp
  Optionals.cpp
  Parse.cpp
  Prepare.cpp
  Program.cpp
  Repeats.cpp
  Requests.cpp
  RustLibrary.cpp
  Simplify.cpp
  StructRules.cpp
  Trace.cpp
  Variadic.cpp
  WideIndices.cpp)
