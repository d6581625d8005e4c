# One object library for each architecture, since each kernel assembles only for its own.
function(add_kernels name architectures)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE include src)
  target_link_libraries(${name} PRIVATE tcgen05 layout)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
endfunction()

add_kernels(fmha_sm90 90a src/sm90/dense.cu src/sm90/varlen.cu)
add_kernels(fmha_sm100 100f src/sm100/dense.cu src/sm100/varlen.cu)
add_kernels(fmha_portable "90;100-real" src/portable/merge.cu src/portable/without_keys.cu)

tcgen05_add_library(fmha
  src/schedule/batch.cpp
  src/schedule/static_schedule.cpp
  src/problem/device.cpp
  src/api/forward.cpp
  src/problem/problem.cpp
  src/load/tensor_maps.cpp
  src/api/validate.cpp
  $<TARGET_OBJECTS:fmha_sm90>
  $<TARGET_OBJECTS:fmha_sm100>
  $<TARGET_OBJECTS:fmha_portable>)
target_include_directories(fmha PRIVATE src)
target_link_libraries(fmha PUBLIC tcgen05 PRIVATE layout)

if(TCGEN05_BUILD_TOOLS)
  add_subdirectory(cli)
endif()
