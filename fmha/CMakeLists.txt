# sm_110 (Jetson Thor) exists only beside an Arm host, so others do not pay for its build.
string(COMPARE EQUAL "${CMAKE_SYSTEM_PROCESSOR}" aarch64 is_arm)
option(TCGEN05_FMHA_SM110 "Build the Blackwell attention kernels for sm_110 too" ${is_arm})
set(blackwell 100f)
set(portable 90 100)
if(TCGEN05_FMHA_SM110)
  list(APPEND blackwell 110f)
  list(APPEND portable 110)
endif()

# What code needs to include the headers under src. Tests of the insides use it too.
add_library(fmha_internals INTERFACE)
target_include_directories(fmha_internals INTERFACE include src)
# nvcc finds CCCL by itself, but a plain C++ compiler does not.
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS APPEND /cccl OUTPUT_VARIABLE cccl_folders)
target_include_directories(fmha_internals SYSTEM INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${cccl_folders}>")
# The flag lets device code call std::min and std::max.
target_compile_options(fmha_internals INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_link_libraries(fmha_internals INTERFACE tcgen05 layout)

# One object library for each architecture, since each kernel assembles only for its own.
function(add_kernels name architectures)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE fmha_internals)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
endfunction()

add_kernels(fmha_sm90 90a src/sm90/dense.cu src/sm90/short.cu src/sm90/varlen.cu)
add_kernels(fmha_sm100 "${blackwell}" src/sm100/dense.cu src/sm100/varlen.cu
  src/sm100/swapped/few_rows.cu)
add_kernels(fmha_portable "${portable}" src/portable/append.cu src/portable/merge.cu
  src/schedule/bias_blocks.cu)

add_kernels(fmha_mla_sm90 90a src/mla/sm90/kernel.cu)
add_kernels(fmha_mla_sm100 "${blackwell}" src/mla/sm100/kernel.cu)
add_kernels(fmha_mla_portable "${portable}" src/mla/combine.cu src/mla/write_cache.cu)

# The host side of the forward pass. Two programs link it without the rest, to be built sooner.
add_library(fmha_forward OBJECT
  src/api/append.cpp
  src/api/forward.cpp
  src/api/kernel_table.cpp
  src/api/merge.cpp
  src/api/validate.cpp
  src/load/tensor_maps.cpp
  src/problem/device.cpp
  src/problem/masks.cpp
  src/problem/problem.cpp
  src/schedule/batch.cpp
  src/schedule/grid_gate.cpp
  src/schedule/static_schedule.cpp
  src/sm90/warp_decode_plan.cpp)
target_link_libraries(fmha_forward PUBLIC fmha_internals)
if(TCGEN05_FMHA_SM110)
  target_compile_definitions(fmha_forward PRIVATE FMHA_HAS_SM110)
endif()

tcgen05_add_library(fmha
  src/mla/api.cpp
  src/mla/problem.cpp
  src/mla/validate.cpp
  $<TARGET_OBJECTS:fmha_forward>
  $<TARGET_OBJECTS:fmha_mla_sm90>
  $<TARGET_OBJECTS:fmha_mla_sm100>
  $<TARGET_OBJECTS:fmha_mla_portable>
  $<TARGET_OBJECTS:fmha_sm90>
  $<TARGET_OBJECTS:fmha_sm100>
  $<TARGET_OBJECTS:fmha_portable>)
target_link_libraries(fmha PUBLIC tcgen05 PRIVATE layout $<BUILD_INTERFACE:fmha_internals>)
add_subdirectory(src/backward)
add_subdirectory(src/fp8)

if(TCGEN05_BUILD_TOOLS)
  add_subdirectory(cli)
endif()
