add_test_program(test-checks
  SOURCES findings_test.cpp global_memory_test.cpp lanes_test.cpp ordering_test.cpp trace_test.cpp unwritten_test.cpp
  LIBRARIES sim_core nlohmann_json::nlohmann_json)
target_compile_definitions(test-checks PRIVATE PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  EXAMINED_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}/examined.cu")
add_test(NAME sim.checks COMMAND test-checks)

add_executable(examined examined.cu)
add_executable(examined-bare examined.cu)
set_target_properties(examined examined-bare PROPERTIES CUDA_ARCHITECTURES 100a-virtual)
set_target_properties(examined-bare PROPERTIES COMPILE_OPTIONS "")  # No -lineinfo.
add_dependencies(test-checks examined examined-bare tcgen05-sim)

add_test(NAME sim.rules COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/rules_test.py
  ${CMAKE_CUDA_COMPILER} $<TARGET_FILE:tcgen05-sim> $<TARGET_FILE:tcgen05>)
add_test(NAME sim.mutation_sample COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/mutation_test.py
  ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --sample 30)
