include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tcgen05)

write_basic_package_version_file(tcgen05-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tcgen05-config.cmake ${PROJECT_BINARY_DIR}/tcgen05-config-version.cmake
  DESTINATION ${package_dir})

# The targets that need no toolkit are exported apart, for machines that have none.
install(TARGETS tcgen05_headers layout EXPORT plain-targets)
install(EXPORT plain-targets NAMESPACE tcgen05:: DESTINATION ${package_dir})
install(DIRECTORY tcgen05/include/ layout/include/ TYPE INCLUDE)
if(TCGEN05_BUILD_TOOLS)
  install(TARGETS tcgen05-layout)
endif()

if(NOT TCGEN05_WITH_CUDA)
  return()
endif()

install(TARGETS tcgen05 fmha EXPORT cuda-targets)
install(DIRECTORY fmha/include/ TYPE INCLUDE)
install(EXPORT cuda-targets NAMESPACE tcgen05:: DESTINATION ${package_dir})
install(FILES cmake/Cuda20.cmake cmake/SimulatedTest.cmake DESTINATION ${package_dir})

if(TCGEN05_BUILD_TOOLS)
  install(TARGETS tcgen05-sim EXPORT cuda-targets)
  install(TARGETS tcgen05-fmha)
  # tcgen05-sim looks in ../lib, whatever the system calls its folder of libraries.
  install(TARGETS sim_runtime sim_launcher DESTINATION lib/tcgen05-sim)
  install(DIRECTORY tcgen05/sim/python/site/ DESTINATION lib/tcgen05-sim/python PATTERN __pycache__ EXCLUDE)
  install(FILES tcgen05/sim/python/triton_sim.py DESTINATION ${CMAKE_INSTALL_DATADIR}/tcgen05)
  if(NOT TARGET sim_driver)
    install(FILES ${PROJECT_BINARY_DIR}/lib/tcgen05-sim/libcuda.so.1 DESTINATION lib/tcgen05-sim)
  endif()
endif()
