# The reference pages are generated from the .td files and committed, so that
# they can be read without a build. `update-docs` refreshes them.

set(reference_pages)
macro(mlir_ad_reference page definitions)
  set(LLVM_TARGET_DEFINITIONS ${PROJECT_SOURCE_DIR}/include/${definitions})
  tablegen(MLIR ${page} ${ARGN})
  list(APPEND reference_pages ${CMAKE_CURRENT_BINARY_DIR}/${page})
endmacro()

mlir_ad_reference(dialect.md Dialect/ADOps.td -gen-dialect-doc -dialect=ad)
mlir_ad_reference(interfaces.md Dialect/ADInterfaces.td -gen-op-interface-docs)
mlir_ad_reference(passes.md Passes/Passes.td -gen-pass-doc)

add_custom_target(ad-docs ALL DEPENDS ${reference_pages})
add_custom_target(update-docs
  COMMAND ${CMAKE_COMMAND} -E copy ${reference_pages}
          ${CMAKE_CURRENT_SOURCE_DIR}/reference)
add_dependencies(update-docs ad-docs)
