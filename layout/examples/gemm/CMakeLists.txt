set(TCGEN05_GEMM_STEPS tile tma pipeline persistent pair nvfp4 stream_k CACHE INTERNAL "")

add_library(gemm_operands STATIC operands.cpp)
target_include_directories(gemm_operands INTERFACE .)
target_link_libraries(gemm_operands PUBLIC layout tcgen05)
add_library(gemm_main OBJECT main.cpp)
target_link_libraries(gemm_main PUBLIC gemm_operands)

# Each step is compiled once, for its own program and for bench-tcgen05.
set(number 1)
foreach(step IN LISTS TCGEN05_GEMM_STEPS)
  add_library(gemm_${step} OBJECT ${number}_${step}.cu)
  target_link_libraries(gemm_${step} PUBLIC gemm_operands)
  set_target_properties(gemm_${step} PROPERTIES CUDA_ARCHITECTURES 100f)
  add_executable(example-gemm-${step})
  target_link_libraries(example-gemm-${step} PRIVATE gemm_main gemm_${step})
  add_dependencies(examples example-gemm-${step})
  math(EXPR number "${number} + 1")
endforeach()
