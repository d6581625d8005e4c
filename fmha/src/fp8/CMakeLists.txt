add_kernels(fmha_fp8_sm90 90a sm90/e4m3_dense.cu sm90/e4m3_varlen.cu sm90/widened.cu)
add_kernels(fmha_fp8_sm100 "${blackwell}" sm100/e4m3_dense.cu sm100/e4m3_varlen.cu sm100/widened.cu)
add_kernels(fmha_fp8_decode "90a;${blackwell}" decode.cu)
add_kernels(fmha_fp8_portable "${portable}" quantize.cu)

target_sources(fmha PRIVATE
  kernel_table.cpp
  validate.cpp
  $<TARGET_OBJECTS:fmha_fp8_sm90>
  $<TARGET_OBJECTS:fmha_fp8_sm100>
  $<TARGET_OBJECTS:fmha_fp8_decode>
  $<TARGET_OBJECTS:fmha_fp8_portable>)
