# CMake before 3.25.2 passes a target's C++ standard on to its CUDA sources, but lacks nvcc's flag
# for C++20. Cache entries reach a project that includes this one, too.
if(CMAKE_VERSION VERSION_LESS 3.25.2)
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20 CACHE INTERNAL "")
endif()
