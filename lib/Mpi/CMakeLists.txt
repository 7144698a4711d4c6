# The helpers are compiled once per MPI library, and need neither one's headers.
file(GLOB runtime CONFIGURE_DEPENDS Runtime/*)
foreach(library OPEN_MPI MPICH)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/${library})
  add_custom_command(
    OUTPUT ${stem}.inc
    COMMAND ${MLIR_AD_CLANG} -std=gnu23 -Os -fPIC -Wall -Wextra
            -Wno-missing-field-initializers -D${library} -c -emit-llvm
            ${CMAKE_CURRENT_SOURCE_DIR}/Runtime/Runtime.c -o ${stem}.bc
    COMMAND ${CMAKE_COMMAND} -DINPUT=${stem}.bc -DOUTPUT=${stem}.inc -P
            ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${runtime} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
  list(APPEND embedded ${stem}.inc)
endforeach()
add_custom_target(MLIRADMpiHelpers DEPENDS ${embedded})
add_dependencies(MLIRAD MLIRADMpiHelpers)
set_source_files_properties(
  Link.cpp TARGET_DIRECTORY MLIRAD
  PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

mlir_ad_sources(Calls.cpp Link.cpp Record.cpp Rules.cpp)
