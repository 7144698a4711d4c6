# What `cmake --install` puts where, and the package that find_package reads.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/mlir-ad)
set(library_headers ${CMAKE_INSTALL_INCLUDEDIR}/mlir-ad)

# For programs that ask for derivatives.
# A wheel copies the files as they are built, so they get their final search path now.
set_target_properties(ad-opt ADPlugin ADDialectPlugin MLIRADCAPI PROPERTIES
                      INSTALL_RPATH ${LLVM_LIBRARY_DIR} BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS ad-opt ADPlugin ADDialectPlugin EXPORT Tools
        LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
install(FILES include/ad.h include/ad.hpp TYPE INCLUDE)
install(DIRECTORY include/enzyme TYPE INCLUDE OPTIONAL)

# For compilers that use the dialect.
target_compile_features(MLIRAD INTERFACE cxx_std_20)
target_link_options(MLIRAD INTERFACE ${MLIR_AD_LINK_OPTIONS})
target_link_options(MLIRADCAPI INTERFACE ${MLIR_AD_LINK_OPTIONS})
install(TARGETS MLIRAD EXPORT Library INCLUDES DESTINATION ${library_headers})
install(TARGETS MLIRADCAPI EXPORT Library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/mlir-ad-c TYPE INCLUDE)
install(FILES include/Registration.h DESTINATION ${library_headers})
install(DIRECTORY include/Analysis include/Conversion include/Dialect include/Passes include/Rules
                  ${PROJECT_BINARY_DIR}/include/Dialect
                  ${PROJECT_BINARY_DIR}/include/Passes
        DESTINATION ${library_headers}
        FILES_MATCHING PATTERN "*.h" PATTERN "*.h.inc" PATTERN "*.td"
                       PATTERN CMakeFiles EXCLUDE)

install(EXPORT Tools NAMESPACE mlir-ad:: DESTINATION ${package_dir})
install(EXPORT Library NAMESPACE mlir-ad:: DESTINATION ${package_dir})
configure_package_config_file(cmake/mlir-ad-config.cmake.in mlir-ad-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(mlir-ad-config-version.cmake
  COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/mlir-ad-config.cmake
              ${PROJECT_BINARY_DIR}/mlir-ad-config-version.cmake
        DESTINATION ${package_dir})
