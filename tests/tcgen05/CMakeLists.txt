add_test_program(test-descriptors SOURCES descriptors_test.cpp tensor_map_test.cpp LIBRARIES tcgen05)
add_test(NAME tcgen05.descriptors COMMAND test-descriptors)

add_test_program(test-mma-forms SOURCES forms/mma_forms.cu forms/mma_forms_test.cpp forms/mma_problem.cpp
  LIBRARIES tcgen05 CUDA_ARCH 100a)
add_device_test(tcgen05.mma_forms test-mma-forms sm_100a)

add_test_program(test-move-forms SOURCES forms/move_forms.cu forms/move_forms_test.cpp
  LIBRARIES tcgen05 CUDA_ARCH 100a 103a)
add_device_test(tcgen05.move_forms test-move-forms sm_100a ARGS --gtest_filter=-LdRed.*)
add_device_test(tcgen05.ld_red_forms test-move-forms sm_103a SEED 1 ARGS --gtest_filter=LdRed.*)

add_test_program(test-companions SOURCES companions_test.cu gather_test.cu im2col_test.cu math_test.cu tma_test.cu
  LIBRARIES tcgen05 CUDA_ARCH 90a 100f)
add_device_test(tcgen05.companions.sm90 test-companions sm_90a)
add_device_test(tcgen05.companions.sm100 test-companions sm_100a SEED 1)

add_test_program(test-conversions SOURCES cvt_test.cu LIBRARIES tcgen05 CUDA_ARCH 90a 100f)
target_compile_options(test-conversions PRIVATE -Xcompiler=-Wno-unused-parameter)  # In cuda_fp4.h.
add_device_test(tcgen05.conversions.sm90 test-conversions sm_90a)
add_device_test(tcgen05.conversions.sm100 test-conversions sm_100a)

add_test_program(test-driver-rules SOURCES driver_rules_test.cpp LIBRARIES tcgen05)
add_device_test(tcgen05.driver_rules test-driver-rules sm_90a)

# The kernel traps, so its words decide and its exit code does not.
add_test_program(test-timeout SOURCES timeout.cu LIBRARIES tcgen05 CUDA_ARCH 90a 100f)
add_device_test(tcgen05.timeout test-timeout sm_90a)
set_tests_properties(tcgen05.timeout PROPERTIES PASS_REGULAR_EXPRESSION
  "timeout.cu:15: warp 1 of CTA .0, 0, 0. timed out waiting for parity 1 of the mbarrier.*second kernel stopped")

add_device_test(tcgen05.example example-mma-sequences sm_100a)
set_tests_properties(tcgen05.example PROPERTIES FAIL_REGULAR_EXPRESSION "tcgen05-sim: (error|warning)"
  PASS_REGULAR_EXPRESSION "phase 1: S = 32
phase 2: O = 32
phase 3: S = 32, O = 1024
phase 4: S = 32, O = 32
phase 5: S = 32, S' = 32
phase 6: O = 32, O' = 96
phase 7: S = 32, O = 1024
Every element is right")

foreach(step IN LISTS TCGEN05_GEMM_STEPS)
  add_device_test(gemm.${step} example-gemm-${step} sm_100a)
endforeach()
# Three CTAs share one tile.
add_device_test(gemm.stream_k.deep example-gemm-stream_k sm_100a ARGS 128 256 2048)
add_device_test(gemm.pair.two_bands example-gemm-pair sm_100a ARGS 512 512 4096)
add_test(NAME gemm.bad_extents COMMAND example-gemm-pair 256 256 100)
set_tests_properties(gemm.bad_extents PROPERTIES PASS_REGULAR_EXPRESSION "multiples of 256, 256 and 64")

# add_compile_test(<name> <script> [<argument>...]) runs a script that calls nvcc as a user would.
function(add_compile_test name script)
  add_test(NAME tcgen05.${name}
    COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/compile/${script} ${ARGN})
  set_tests_properties(tcgen05.${name} PROPERTIES ENVIRONMENT NVCC=${CMAKE_CUDA_COMPILER})
endfunction()

set(targets 90a 100a 100f 103a 103f 110a 110f)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13.4)
  list(APPEND targets 107a 107f)
endif()
foreach(target IN LISTS targets)
  add_compile_test(machine_code.sm_${target} machine_code_test.py ${target})
endforeach()
set_tests_properties(tcgen05.machine_code.sm_103f tcgen05.machine_code.sm_110a tcgen05.machine_code.sm_110f
  PROPERTIES LABELS release)
add_compile_test(refusals refusals_test.py)
add_compile_test(tile_refusals tile_refusals_test.py)
add_compile_test(include_time include_time_test.py)
set_tests_properties(tcgen05.include_time PROPERTIES RUN_SERIAL ON)
