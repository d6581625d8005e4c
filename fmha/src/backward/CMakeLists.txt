add_kernels(fmha_backward_sm90 90a sm90/bf16.cu sm90/finish_dq.cu sm90/fp16.cu)
add_kernels(fmha_backward_sm100 "${blackwell}" sm100/bf16.cu sm100/fp16.cu)
add_kernels(fmha_backward_portable "${portable}" bias_gradient.cu finish.cu prepare.cu)

target_sources(fmha PRIVATE api.cpp plan.cpp validate.cpp
  $<TARGET_OBJECTS:fmha_backward_sm90>
  $<TARGET_OBJECTS:fmha_backward_sm100>
  $<TARGET_OBJECTS:fmha_backward_portable>)
