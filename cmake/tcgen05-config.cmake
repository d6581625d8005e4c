include(CMakeFindDependencyMacro)
find_dependency(CUDAToolkit 13)
include(${CMAKE_CURRENT_LIST_DIR}/Cuda20.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/tcgen05-targets.cmake)
