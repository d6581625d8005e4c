cmake_minimum_required(VERSION 3.25)

project(tcgen05 VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "An SDK for the tensor cores of NVIDIA Blackwell")

if(NOT DEFINED TCGEN05_WITH_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    set(has_nvcc ON)
  else()
    message(STATUS "tcgen05: nvcc is missing, so only tcgen05::layout is built")
  endif()
endif()

include(CMakeDependentOption)
option(TCGEN05_WITH_CUDA "Build all three libraries, and not only layout" ${has_nvcc})
option(TCGEN05_BUILD_TOOLS "Build the commands" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(TCGEN05_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL}
  "TCGEN05_BUILD_TOOLS;TCGEN05_WITH_CUDA" OFF)
option(TCGEN05_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(TCGEN05_WARNINGS_AS_ERRORS "Stop at a compiler warning" OFF)

if(TCGEN05_WITH_CUDA)
  # Every target names its own architectures; this only quiets CMake's default.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 90)
  endif()
  enable_language(CUDA)
  if(CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA" AND CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 13)
    message(FATAL_ERROR "tcgen05 needs CUDA 13, not ${CMAKE_CUDA_COMPILER_VERSION}: "
      "set CUDACXX to its nvcc, and use a new build folder.")
  endif()
  find_package(CUDAToolkit 13 REQUIRED)
  include(cmake/Cuda20.cmake)
  include(cmake/SimulatedTest.cmake)
endif()

# Another project then compiles only the parts that it links.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT TCGEN05_INSTALL AND NOT TCGEN05_BUILD_TOOLS)
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

include(GNUInstallDirs)
include(cmake/Targets.cmake)
include(cmake/Unity.cmake)

if(TCGEN05_BUILD_TESTS)
  add_custom_target(examples)
endif()

add_subdirectory(tcgen05)
add_subdirectory(layout)
if(TCGEN05_WITH_CUDA)
  add_subdirectory(fmha)
endif()

if(SKBUILD AND PROJECT_IS_TOP_LEVEL)
  add_subdirectory(fmha/python)
endif()

if(TCGEN05_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

if(TCGEN05_INSTALL)
  include(cmake/Install.cmake)
endif()
