# Builds our code under AddressSanitizer and UndefinedBehaviorSanitizer, and sets
# MLIR_AD_HOSTS to the folder of the LLVM tools that can load it.

option(MLIR_AD_SANITIZE "Build with ASan and UBSan, for testing" OFF)
set(MLIR_AD_HOSTS ${LLVM_TOOLS_BINARY_DIR})
if(NOT MLIR_AD_SANITIZE)
  return()
endif()

execute_process(
  COMMAND ${CMAKE_CXX_COMPILER}
          -print-file-name=libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  OUTPUT_VARIABLE MLIR_AD_SANITIZER OUTPUT_STRIP_TRAILING_WHITESPACE)
if(NOT EXISTS ${MLIR_AD_SANITIZER})
  message(FATAL_ERROR "MLIR_AD_SANITIZE needs Clang's libclang-rt-22-dev")
endif()
cmake_path(GET MLIR_AD_SANITIZER PARENT_PATH runtime_folder)

# Outlined tests compile several times as fast. Upstream's code has no signatures
# for `function` to check.
add_compile_options(-O1 -fsanitize=address,undefined -fno-sanitize=function
                    -fno-sanitize-recover=all
                    -fsanitize-address-outline-instrumentation)
set(MLIR_AD_LINK_OPTIONS -fsanitize=address,undefined -shared-libsan
                         LINKER:-rpath,${runtime_folder})
add_link_options(${MLIR_AD_LINK_OPTIONS})

# A tool that loads the plugin needs the runtime from its start.
set(MLIR_AD_HOSTS ${PROJECT_BINARY_DIR}/hosts)
file(MAKE_DIRECTORY ${MLIR_AD_HOSTS})
file(GLOB tools ${LLVM_TOOLS_BINARY_DIR}/*)
foreach(tool ${tools})
  cmake_path(GET tool FILENAME name)
  if(name MATCHES "^(clang|clang\\+\\+|opt|mlir-opt)$")
    configure_file(${CMAKE_CURRENT_LIST_DIR}/sanitized-host.in
                   ${MLIR_AD_HOSTS}/${name} @ONLY)
  else()
    file(CREATE_LINK ${tool} ${MLIR_AD_HOSTS}/${name} SYMBOLIC)
  endif()
endforeach()
