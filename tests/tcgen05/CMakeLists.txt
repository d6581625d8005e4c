add_test_program(test-descriptors SOURCES descriptors_test.cpp LIBRARIES tcgen05)
add_test(NAME tcgen05.descriptors COMMAND test-descriptors)

add_test_program(test-tensor-core SOURCES tensor_core_test.cu LIBRARIES tcgen05 CUDA_ARCH 100f)
add_device_test(tcgen05.tensor_core test-tensor-core sm_100a)

add_test_program(test-companions SOURCES companions_test.cu LIBRARIES tcgen05 CUDA_ARCH 90a 100f)
add_device_test(tcgen05.companions.sm90 test-companions sm_90a)
add_device_test(tcgen05.companions.sm100 test-companions sm_100a SEED 1)

# Compiles misuse.cu with one macro set, as a user would, and looks for the rule in the output.
function(add_compile_test name arch expected)
  add_test(NAME tcgen05.compile.${name}
    COMMAND ${CMAKE_CUDA_COMPILER} -std=c++20 -arch=${arch} -D${name} -c -o /dev/null
      -I${PROJECT_SOURCE_DIR}/tcgen05/include ${CMAKE_CURRENT_SOURCE_DIR}/misuse.cu)
  if(expected)
    set_tests_properties(tcgen05.compile.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${expected}")
  endif()
endfunction()

add_compile_test(PLAIN_ARCH_FLAG sm_100a "")
add_compile_test(CONSUMER_CARD sm_120a "tcgen05_needs_sm_100a")
add_compile_test(BAD_COLUMNS sm_100a "32, 64, 128, 256 or 512 columns")
add_compile_test(BAD_M sm_100a "M must be 64 or 128")
