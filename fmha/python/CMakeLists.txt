# Only `pip` builds this folder. The package's folder is the prefix of a whole installation.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources are compiled here too, and are not held to this project's warnings.
get_directory_property(warnings COMPILE_OPTIONS)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "")
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native.cpp)
target_compile_options(_native PRIVATE ${warnings})
target_link_libraries(_native PRIVATE fmha)
install(TARGETS _native LIBRARY DESTINATION .)

file(GLOB layout_sources ${PROJECT_SOURCE_DIR}/layout/python/*.cpp)
nanobind_add_module(layout_module STABLE_ABI NB_SUPPRESS_WARNINGS ${layout_sources})
set_target_properties(layout_module PROPERTIES OUTPUT_NAME layout INSTALL_RPATH $ORIGIN/lib/bundled)
target_compile_options(layout_module PRIVATE ${warnings})
target_link_libraries(layout_module PRIVATE layout_tool)
nanobind_add_stub(layout_stub MODULE layout OUTPUT layout.pyi
  PYTHON_PATH $<TARGET_FILE_DIR:layout_module> DEPENDS layout_module)
install(TARGETS layout_module LIBRARY DESTINATION .)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/layout.pyi DESTINATION .)

# The CUDA runtime comes from the package nvidia-cuda-runtime, as PyTorch's does.
set(cuda_runtime ../nvidia/cu13/lib)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/${cuda_runtime}")
set_target_properties(fmha PROPERTIES INSTALL_RPATH $ORIGIN/../${cuda_runtime})

# The wheel carries the other libraries that the commands use, in lib/bundled.
set(commands tcgen05-fmha tcgen05-layout tcgen05-sim)
set_target_properties(${commands} PROPERTIES INSTALL_RPATH $ORIGIN/../lib/bundled)
set_target_properties(sim_launcher sim_runtime PROPERTIES INSTALL_RPATH $ORIGIN/../bundled)
set_property(TARGET tcgen05-fmha APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib $ORIGIN/../${cuda_runtime})
foreach(target ${commands} sim_launcher sim_runtime)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH OFF)
  # Unlike a RUNPATH, an RPATH also serves the dependencies of those libraries.
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
  install(CODE "list(APPEND binaries \"$<TARGET_FILE:${target}>\")")
endforeach()
install(SCRIPT bundle_libraries.cmake)

# A wheel would turn the link libcuda.so.1 into a copy of the simulator, and so into a second GPU.
# An empty library that depends on the first serves as well.
file(CONFIGURE OUTPUT empty.cpp CONTENT "")
add_library(sim_driver SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_link_libraries(sim_driver PRIVATE -Wl,--no-as-needed sim_runtime)
set_target_properties(sim_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
install(TARGETS sim_driver LIBRARY DESTINATION lib/tcgen05-sim)
