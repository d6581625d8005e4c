tcgen05_add_library(layout src/evaluate.cpp src/parse.cpp src/print.cpp src/refusal.cpp src/tensor_map.cpp)
target_link_libraries(layout PUBLIC tcgen05_headers)

if(TCGEN05_BUILD_TOOLS)
  add_subdirectory(cli)
endif()

if(TCGEN05_BUILD_TESTS)
  add_subdirectory(examples/gemm)
endif()
