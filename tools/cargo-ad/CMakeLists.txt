include(GNUInstallDirs)

# It is written in C++ so that it builds where Cargo is missing or old. It starts
# once per crate, so it takes the few parts of LLVM that it needs statically.
add_executable(cargo-ad Cargo.cpp cargo-ad.cpp Compilers.cpp Report.cpp)
target_link_libraries(cargo-ad PRIVATE LLVMSupport)
target_compile_definitions(cargo-ad PRIVATE
  MLIR_AD_VERSION="${PROJECT_VERSION}"
  MLIR_AD_LIBDIR="${CMAKE_INSTALL_LIBDIR}"
  MLIR_AD_LLVM_TOOLS="${MLIR_AD_HOSTS}")
add_dependencies(cargo-ad ADPlugin)

install(TARGETS cargo-ad)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/rust/mlir-ad
                  ${PROJECT_SOURCE_DIR}/rust/mlir-ad-macros
        DESTINATION ${CMAKE_INSTALL_DATADIR}/mlir-ad/rust
        PATTERN target EXCLUDE PATTERN Cargo.lock EXCLUDE)
