# The descriptors need only a C++20 compiler, so `layout` can use them without the toolkit.
add_library(tcgen05_headers INTERFACE)
target_include_directories(tcgen05_headers INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(tcgen05_headers INTERFACE cxx_std_20)
target_compile_options(tcgen05_headers INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)

# tcgen05-layout takes this part alone, so that it runs without the CUDA runtime.
add_library(tcgen05_words OBJECT src/describe.cpp)
target_link_libraries(tcgen05_words PUBLIC tcgen05_headers)

if(NOT TCGEN05_WITH_CUDA)
  return()
endif()

tcgen05_add_library(tcgen05 $<TARGET_OBJECTS:tcgen05_words> src/launch.cpp src/tensor_map.cpp)
target_link_libraries(tcgen05 PUBLIC tcgen05_headers CUDA::cudart)

if(TCGEN05_BUILD_TESTS)
  add_executable(example-mma-sequences examples/mma_sequences.cu)
  target_link_libraries(example-mma-sequences PRIVATE tcgen05)
  set_target_properties(example-mma-sequences PROPERTIES CUDA_ARCHITECTURES 100f)
  add_dependencies(examples example-mma-sequences)
endif()

if(TCGEN05_BUILD_TOOLS)
  add_subdirectory(sim)
endif()
