add_test_program(test-backward SOURCES backward_test.cpp LIBRARIES fmha_host)
foreach(arch 90 100)
  add_device_test(fmha.backward.sm${arch} test-backward sm_${arch}a SEED 1)
endforeach()
