# A compiler with a dialect of its own, built against an installed mlir-ad:
#   cmake -S examples/embedding -B build-embedding -G Ninja \
#     -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build-embedding
#   build-embedding/nn-run examples/embedding/program.mlir 0.5

cmake_minimum_required(VERSION 3.20)
project(nn LANGUAGES C CXX)

find_package(mlir-ad REQUIRED COMPONENTS Library)

list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)
include_directories(SYSTEM ${MLIR_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR})

set(LLVM_TARGET_DEFINITIONS NN.td)
mlir_tablegen(NNDialect.h.inc -gen-dialect-decls)
mlir_tablegen(NNDialect.cpp.inc -gen-dialect-defs)
mlir_tablegen(NNOps.h.inc -gen-op-decls)
mlir_tablegen(NNOps.cpp.inc -gen-op-defs)
add_public_tablegen_target(NNGenerated)

add_executable(nn-run NN.cpp nn-run.cpp)
add_dependencies(nn-run NNGenerated)
target_link_libraries(nn-run PRIVATE mlir-ad::MLIRAD)
