# Helpers that give every part of the project the same flags and libraries.

option(MLIR_AD_PCH "Precompile the upstream headers" ON)

add_compile_options(-Wall -Wextra -Wno-unused-parameter
                    -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  find_program(MLIR_AD_LLD ld.lld HINTS ${LLVM_TOOLS_BINARY_DIR})
  if(MLIR_AD_LLD)
    add_link_options(--ld-path=${MLIR_AD_LLD})
  endif()
endif()

# All of lib/ is one archive: analyses, rules and passes call each other
# through interfaces, and one target shares one precompiled header.
add_library(MLIRAD STATIC)
target_link_libraries(MLIRAD PUBLIC MLIR LLVM)
if(MLIR_AD_PCH)
  target_precompile_headers(MLIRAD PRIVATE ${PROJECT_SOURCE_DIR}/cmake/Upstream.h)
endif()

# Adds files of the current folder to the library.
function(mlir_ad_sources)
  target_sources(MLIRAD PRIVATE ${ARGN})
endfunction()

# Generates the files named by the preceding mlir_tablegen calls first.
macro(mlir_ad_generated name)
  add_public_tablegen_target(${name})
  add_dependencies(MLIRAD ${name})
endmacro()

find_program(MLIR_AD_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
find_program(MLIR_AD_TRANSLATE mlir-translate HINTS ${LLVM_TOOLS_BINARY_DIR}
             REQUIRED)

# Turns helpers that are written in C into the MLIR that `user` includes as
# `name`.inc. Further arguments are the headers of `source`.
function(mlir_ad_runtime name user source)
  set(made ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(
    OUTPUT ${made}.inc
    COMMAND ${MLIR_AD_CLANG} -O2 -fPIC -fno-strict-aliasing -fno-vectorize
            -fno-slp-vectorize -fno-unroll-loops -Wall -Wextra -S -emit-llvm
            ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${made}.ll
    COMMAND ${MLIR_AD_TRANSLATE} --import-llvm ${made}.ll -o ${made}.mlir
    COMMAND ${CMAKE_COMMAND} -DINPUT=${made}.mlir -DOUTPUT=${made}.inc -P
            ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${source} ${ARGN} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  add_custom_target(MLIRAD${name} DEPENDS ${made}.inc)
  add_dependencies(MLIRAD MLIRAD${name})
  set_source_files_properties(
    ${user} TARGET_DIRECTORY MLIRAD
    PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
