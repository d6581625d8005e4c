tcgen05_add_library(layout src/print.cpp src/tensor_map.cpp)
target_link_libraries(layout PUBLIC tcgen05_headers)
