add_test_program(test-fp8 SOURCES accuracy_test.cpp arguments_test.cpp coded_batch.cpp
  combinations_test.cpp dense_test.cpp quantize_test.cpp ../device_batch.cpp
  LIBRARIES fmha_host fmha_internals)
foreach(arch 90 100)
  add_device_test(fmha.fp8.sm${arch} test-fp8 sm_${arch}a SEED 1)
endforeach()

# What bench/fmha/fp8.py loads.
add_library(fp8-for-peers MODULE ${PROJECT_SOURCE_DIR}/bench/fmha/fp8_entry.cpp)
target_link_libraries(fp8-for-peers PRIVATE fmha)
set_target_properties(fp8-for-peers PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
