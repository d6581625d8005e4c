# One object library for each architecture, since each kernel assembles only for its own.
function(add_kernels name architectures)
  add_library(${name} OBJECT ${ARGN})
  target_include_directories(${name} PRIVATE include src)
  target_link_libraries(${name} PRIVATE tcgen05 layout)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
endfunction()

add_kernels(fmha_sm90 90a src/sm90/dense.cu src/sm90/general.cu)
add_kernels(fmha_sm100 100f src/sm100/dense.cu src/sm100/general.cu)
add_kernels(fmha_portable "90;100-real" src/common/merge.cu src/common/without_keys.cu)

tcgen05_add_library(fmha
  src/common/batch.cpp
  src/common/dense_schedule.cpp
  src/common/device.cpp
  src/common/forward.cpp
  src/common/problem.cpp
  src/common/tensor_maps.cpp
  src/common/validate.cpp
  $<TARGET_OBJECTS:fmha_sm90>
  $<TARGET_OBJECTS:fmha_sm100>
  $<TARGET_OBJECTS:fmha_portable>)
target_include_directories(fmha PRIVATE src)
target_link_libraries(fmha PUBLIC tcgen05 PRIVATE layout)

if(TCGEN05_BUILD_TOOLS)
  add_subdirectory(cli)
endif()
