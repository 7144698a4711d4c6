find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_program(MLIR_AD_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# LIT_OPTS in the environment adds options, such as --filter=Rules.
add_custom_target(check-ad
  COMMAND ${Python3_EXECUTABLE} ${MLIR_AD_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}
  COMMENT "Running the tests"
  USES_TERMINAL)
add_dependencies(check-ad cargo-ad ad-opt ADPlugin ad-docs)
add_dependencies(check-ad MLIRADCAPI)
if(TARGET ADPython)
  add_dependencies(check-ad ADPython python-env)
endif()
