cmake_minimum_required(VERSION 3.25)

# Every target names its own architectures; this only quiets CMake's default.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 90)
endif()

project(tcgen05 VERSION 0.1.0 LANGUAGES CXX CUDA
  DESCRIPTION "An SDK for the tensor cores of NVIDIA Blackwell")

option(TCGEN05_BUILD_TOOLS "Build the three commands" ${PROJECT_IS_TOP_LEVEL})
option(TCGEN05_BUILD_TESTS "Build the tests and benchmarks, which need the tools" ${PROJECT_IS_TOP_LEVEL})
option(TCGEN05_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)

find_package(CUDAToolkit 13 REQUIRED)
include(GNUInstallDirs)
include(cmake/Cuda20.cmake)
include(cmake/Targets.cmake)

add_subdirectory(tcgen05)
add_subdirectory(layout)
add_subdirectory(fmha)

if(TCGEN05_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

include(cmake/Install.cmake)
