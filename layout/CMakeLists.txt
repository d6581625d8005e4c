file(GLOB notation_sources CONFIGURE_DEPENDS src/notation/*.cpp)
# They read a few hundred bytes at a time, so the time that optimising them takes buys nothing.
set_source_files_properties(${notation_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

tcgen05_add_library(layout ${notation_sources} src/print.cpp src/refusal.cpp src/scales.cpp src/tensor_map.cpp)
target_link_libraries(layout PUBLIC tcgen05_headers)

if(TCGEN05_BUILD_TOOLS)
  add_subdirectory(cli)
endif()

if(TCGEN05_BUILD_TESTS)
  add_subdirectory(examples/gemm)

  add_library(example-moe SHARED examples/moe/moe.cu)
  target_include_directories(example-moe INTERFACE examples/moe)
  target_link_libraries(example-moe PRIVATE layout tcgen05)
  set_target_properties(example-moe PROPERTIES
    CUDA_ARCHITECTURES 100f OUTPUT_NAME moe LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(examples example-moe)
endif()
