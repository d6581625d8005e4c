add_test_program(test-fmha-host SOURCES arguments_test.cpp reference_test.cpp schedule_test.cpp
  kernel_table_test.cpp LIBRARIES fmha_host fmha_internals)
add_test(NAME fmha.host COMMAND test-fmha-host)

# It links only the forward pass, which shows that the families stand apart.
add_test_program(test-attention SOURCES attention_test.cpp calling_test.cpp
  LIBRARIES fmha_problems fmha_forward fmha_portable fmha_sm90 fmha_sm100 fmha_sm103)
add_device_test(fmha.attention.sm90 test-attention sm_90a SHARDS 3)
add_device_test(fmha.attention.sm100 test-attention sm_100a)
add_device_test(fmha.large_clusters test-attention sm_90a SMS 132 SEED 1 ARGS --gtest_filter=*DecodingOneSequence*)
# Other schedules; sm_103a also shows that the Blackwell builds serve a B300.
foreach(seed 1 2 3)
  add_device_test(fmha.shuffled.sm90.${seed} test-attention sm_90a SEED ${seed} ARGS --gtest_filter=*SeveralTiles*)
  add_device_test(fmha.shuffled.sm103.${seed} test-attention sm_103a SEED ${seed} ARGS --gtest_filter=*SeveralTiles*)
endforeach()
set_tests_properties(fmha.shuffled.sm90.2 fmha.shuffled.sm90.3 PROPERTIES LABELS release)

add_test_program(test-batches SOURCES accuracy_test.cpp bad_sequences_test.cpp combinations_test.cpp
  device_batch.cpp engine_test.cpp hard_input_test.cpp masks_test.cpp LIBRARIES fmha_host fmha_internals)
add_device_test(fmha.combinations.sm90 test-batches sm_90a SEED 1 SHARDS 3 ARGS --gtest_filter=*Combinations*)
add_device_test(fmha.combinations.sm100 test-batches sm_100a SEED 1 ARGS --gtest_filter=*Combinations*)
foreach(arch 90 100)
  add_device_test(fmha.batches.sm${arch} test-batches sm_${arch}a ARGS --gtest_filter=-*Combinations*:*Accuracy*)
  add_device_test(fmha.accuracy.sm${arch} test-batches sm_${arch}a SHARDS 3 ARGS --gtest_filter=*Accuracy*)
  foreach(seed 1 2 3)
    add_device_test(fmha.shuffled_varlen.sm${arch}.${seed} test-batches sm_${arch}a SEED ${seed} ARGS --gtest_filter=*SeveralWorkTiles*)
  endforeach()
endforeach()

add_device_test(fmha.batches.sm103 test-batches sm_103a ARGS --gtest_filter=*/B300*-*Million*)

add_subdirectory(backward)

add_test_program(test-mla SOURCES mla/attention_test.cpp mla/cache_test.cpp mla/host_cache.cpp
  mla/host_call.cpp LIBRARIES fmha_host)
foreach(arch 90 100)
  add_device_test(fmha.mla.sm${arch} test-mla sm_${arch}a SEED 1 ARGS --gtest_filter=-*ManyPieces*)
endforeach()
add_device_test(fmha.mla.many_pieces test-mla sm_90a SMS 40 ARGS --gtest_filter=*ManyPieces*)

add_subdirectory(fp8)

add_test_program(test-wgmma SOURCES wgmma_test.cu LIBRARIES fmha_internals CUDA_ARCH 90a)
add_device_test(fmha.wgmma test-wgmma sm_90a)

add_test_program(test-grid-sync SOURCES grid_sync_test.cu LIBRARIES fmha fmha_internals CUDA_ARCH 90a)
add_device_test(fmha.grid_sync test-grid-sync sm_90a SEED 1)

add_test_program(test-fmha-cli SOURCES cli_test.cpp error_clusters_test.cpp rounding_test.cpp
  tensor_file_test.cpp LIBRARIES fmha_command fmha_host)
target_compile_definitions(test-fmha-cli PRIVATE FMHA_COMMAND="$<TARGET_FILE:tcgen05-fmha>"
  BASIC_COMMAND="$<TARGET_FILE:tcgen05-fmha-basic>"
  ARCHIVE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/archives"
  CAPTURE_FOLDER="${PROJECT_SOURCE_DIR}/fmha/cli/gpt2-capture")
add_dependencies(test-fmha-cli tcgen05-fmha tcgen05-fmha-basic)
add_test(NAME fmha.cli COMMAND test-fmha-cli)

foreach(example attend decode)
  add_executable(example-${example} ${PROJECT_SOURCE_DIR}/fmha/examples/${example}.cpp)
  target_link_libraries(example-${example} PRIVATE fmha)
  add_device_test(fmha.example.${example} example-${example} sm_90a)
endforeach()
