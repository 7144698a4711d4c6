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
