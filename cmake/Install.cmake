include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tcgen05)

install(TARGETS tcgen05_headers tcgen05 layout fmha EXPORT tcgen05-targets)
install(DIRECTORY tcgen05/include/ layout/include/ fmha/include/ TYPE INCLUDE)
install(EXPORT tcgen05-targets NAMESPACE tcgen05:: DESTINATION ${package_dir})

write_basic_package_version_file(tcgen05-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/Cuda20.cmake cmake/tcgen05-config.cmake
  ${PROJECT_BINARY_DIR}/tcgen05-config-version.cmake
  DESTINATION ${package_dir})

if(TCGEN05_BUILD_TOOLS)
  install(TARGETS tcgen05-sim tcgen05-layout tcgen05-fmha)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/tcgen05-sim DESTINATION lib USE_SOURCE_PERMISSIONS)
endif()
