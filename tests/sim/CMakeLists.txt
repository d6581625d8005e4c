set(TCGEN05_B200_WORDS "" CACHE FILEPATH "MMA results captured on a B200, to hold the simulator to")

add_test_program(test-sim
  SOURCES arithmetic_test.cpp asynchrony_test.cpp faults_test.cpp ptx_test.cpp tensor_memory_test.cpp
    threads_test.cpp
  LIBRARIES sim_core)
add_test(NAME sim.machine COMMAND test-sim)

if(TCGEN05_B200_WORDS)
  add_test_program(test-b200-words SOURCES b200_words_test.cpp LIBRARIES sim_core nlohmann_json::nlohmann_json)
  target_compile_definitions(test-b200-words PRIVATE B200_WORDS="${TCGEN05_B200_WORDS}")
  add_test(NAME sim.b200_words COMMAND test-b200-words)
endif()

add_test_program(test-cuda-program SOURCES cuda_program_test.cu CUDA_ARCH 90)
add_device_test(sim.cuda_program test-cuda-program sm_90a)

# One source, built in each way that the command must cope with.
function(add_subject name architectures)
  add_executable(${name} subject.cu)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES ${architectures})
  add_dependencies(test-sim-cli ${name})
endfunction()

add_test_program(test-sim-cli SOURCES cli_test.cpp LIBRARIES nlohmann_json::nlohmann_json)
target_compile_definitions(test-sim-cli PRIVATE PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_dependencies(test-sim-cli tcgen05-sim)
add_test(NAME sim.cli COMMAND test-sim-cli)
add_subject(subject 100a-virtual)
add_subject(subject-without-ptx 100a-real)
add_subject(subject-static 100a-virtual)
set_target_properties(subject-static PROPERTIES CUDA_RUNTIME_LIBRARY Static)
add_subject(subject-lz4 90-virtual)
target_compile_options(subject-lz4 PRIVATE --compress-mode=speed --default-stream=per-thread)

add_executable(silicon-sweep silicon/copies.cpp silicon/forms.cpp silicon/kernels.cpp silicon/sweep.cpp)
target_include_directories(silicon-sweep PRIVATE ..)
target_link_libraries(silicon-sweep PRIVATE CUDA::cudart fmt::fmt)
add_test(NAME sim.silicon COMMAND tcgen05-sim --prefer-gpu --no-checks --arch sm_90a
  -- $<TARGET_FILE:silicon-sweep> --compare ${CMAKE_CURRENT_SOURCE_DIR}/silicon/hopper.txt)

if(TCGEN05_CUTLASS_INCLUDE)
  include(conformance/cutlass.cmake)
endif()
