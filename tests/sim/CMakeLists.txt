set(TCGEN05_B200_WORDS "" CACHE FILEPATH "MMA results captured on a B200, to hold the simulator to")
set(TCGEN05_TRITON_PYTHON "" CACHE FILEPATH "A Python with Triton, ml_dtypes and pytest, for the conformance tests")

add_test_program(test-sim
  SOURCES arithmetic_test.cpp asynchrony_test.cpp faults_test.cpp instructions_test.cpp ptx_test.cpp scheduling_test.cpp
    tensor_memory_test.cpp threads_test.cpp
  LIBRARIES sim_core)
add_test(NAME sim.machine COMMAND test-sim)

if(TCGEN05_B200_WORDS)
  add_test_program(test-b200-words SOURCES b200_words_test.cpp LIBRARIES sim_core nlohmann_json::nlohmann_json)
  target_compile_definitions(test-b200-words PRIVATE B200_WORDS="${TCGEN05_B200_WORDS}")
  foreach(floats 4 8 16)  # Each width of vector that the CPU has.
    add_test(NAME sim.b200_words.${floats} COMMAND test-b200-words)
    set_tests_properties(sim.b200_words.${floats} PROPERTIES ENVIRONMENT TCGEN05_SIM_VECTOR_FLOATS=${floats})
  endforeach()
else()
  add_skipped_test(sim.b200_words "it needs results from a B200: run make test B200_WORDS=FILE")
endif()

add_test_program(test-cuda-program SOURCES calls_test.cu cuda_program_test.cu graph_test.cu launch_limits_test.cu
  CUDA_ARCH 90)
add_device_test(sim.cuda_program test-cuda-program sm_90a)

# nvcc refuses -G beside -lineinfo, and a target cannot drop an option of its folder's.
function(build_for_debugging program)
  get_target_property(options ${program} COMPILE_OPTIONS)
  list(FILTER options EXCLUDE REGEX lineinfo)
  set_target_properties(${program} PROPERTIES COMPILE_OPTIONS "${options};$<$<COMPILE_LANGUAGE:CUDA>:-G>")
endfunction()

add_test_program(test-debug-build SOURCES calls_test.cu cuda_program_test.cu CUDA_ARCH 90-virtual)
build_for_debugging(test-debug-build)
add_device_test(sim.debug_build test-debug-build sm_90a)

add_test_program(test-intrinsics SOURCES intrinsics_test.cu CUDA_ARCH 100a-virtual)
target_compile_options(test-intrinsics PRIVATE -Xcompiler=-Wno-unused-parameter)  # In cuda_fp4.h.
add_device_test(sim.intrinsics test-intrinsics sm_100a)

add_test_program(test-matrices SOURCES matrix_test.cu CUDA_ARCH 90a)
add_device_test(sim.matrices test-matrices sm_90a)

add_test_program(test-driver SOURCES driver_test.cpp tensor_map_bytes_test.cpp tensor_map_rules_test.cpp
  LIBRARIES CUDA::toolkit ${DRIVER_STUB})
set_target_properties(test-driver PROPERTIES SKIP_BUILD_RPATH ON)
add_device_test(sim.driver test-driver sm_90a)
add_device_test(sim.driver.sm100 test-driver sm_100a)

# One source, built in each way that the command must cope with.
function(add_subject name architectures)
  add_executable(${name} subject.cu)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
  add_dependencies(test-sim-cli ${name})
endfunction()

add_test_program(test-sim-cli SOURCES cli_test.cpp launch_test.cpp npy_test.cpp stream_race_test.cpp
  LIBRARIES sim_io nlohmann_json::nlohmann_json)
target_compile_definitions(test-sim-cli PRIVATE PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  PTXAS="${CUDAToolkit_BIN_DIR}/ptxas")
add_dependencies(test-sim-cli tcgen05-sim)
add_test(NAME sim.cli COMMAND test-sim-cli)
add_subject(subject 100a-virtual)
add_subject(subject-without-ptx 100a-real)
add_subject(subject-fallback "100a-real;100-virtual")
add_subject(subject-hopper "90a;90-virtual")  # As `nvcc -arch=sm_90a` builds it.
add_subject(subject-static 100a-virtual)
set_target_properties(subject-static PROPERTIES CUDA_RUNTIME_LIBRARY Static)
add_subject(subject-lz4 90-virtual)
target_compile_options(subject-lz4 PRIVATE --compress-mode=speed --default-stream=per-thread)

add_test_program(test-profile SOURCES profile_test.cpp LIBRARIES nlohmann_json::nlohmann_json)
target_compile_definitions(test-profile PRIVATE PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_executable(profiled profiled.cu)
set_target_properties(profiled PROPERTIES CUDA_ARCHITECTURES 90)  # Blackwell's code is made from its PTX.
add_executable(profiled-chain profiled_chain.cu)
set_target_properties(profiled-chain PROPERTIES CUDA_ARCHITECTURES 90)
add_executable(profiled-take-over profiled_take_over.cu)
target_link_libraries(profiled-take-over PRIVATE tcgen05)
set_target_properties(profiled-take-over PROPERTIES CUDA_ARCHITECTURES 100f)
add_executable(profiled-wgmma profiled_wgmma.cu)
set_target_properties(profiled-wgmma PROPERTIES CUDA_ARCHITECTURES 90a)
add_dependencies(test-profile profiled profiled-chain profiled-take-over profiled-wgmma example-gemm-pipeline tcgen05-sim)
add_test(NAME sim.profile COMMAND test-profile)
set_tests_properties(sim.profile PROPERTIES SKIP_REGULAR_EXPRESSION "it needs nvdisasm")

add_executable(stream-orders stream_orders.cu)
set_target_properties(stream-orders PROPERTIES CUDA_ARCHITECTURES 100)
add_dependencies(test-sim-cli stream-orders)

if(TARGET CUDA::cublas AND TARGET CUDA::curand AND TARGET CUDA::nvrtc)
  add_test_program(test-libraries SOURCES libraries_test.cpp
    LIBRARIES CUDA::cudart CUDA::cublas CUDA::cublasLt CUDA::curand CUDA::nvrtc)
  add_device_test(sim.libraries test-libraries sm_90a)
  add_device_test(sim.libraries.sm100 test-libraries sm_100a ARGS --gtest_filter=CublasLt.*)

  add_executable(library-faults library_faults.cpp)
  target_link_libraries(library-faults PRIVATE CUDA::cudart CUDA::cublas CUDA::curand)
  add_test(NAME sim.library_faults COMMAND tcgen05-sim -- $<TARGET_FILE:library-faults>)
  set_tests_properties(sim.library_faults PROPERTIES PASS_REGULAR_EXPRESSION
    "after curandGenerateUniform in stream 1 .stream-race.*in cublasSscal .global-out-of-bounds.*calls cublasSnrm2")
else()
  add_skipped_test(sim.libraries "it needs a toolkit with cuBLAS, cuRAND and NVRTC")
endif()

add_executable(silicon-sweep silicon/copies.cpp silicon/forms.cpp silicon/kernels.cpp silicon/matrices.cpp
  silicon/sweep.cpp)
tcgen05_unity_build(silicon-sweep)
target_include_directories(silicon-sweep PRIVATE ..)
target_link_libraries(silicon-sweep PRIVATE CUDA::cudart fmt::fmt)
add_test(NAME sim.silicon COMMAND tcgen05-sim --prefer-gpu --no-checks --arch sm_90a
  -- $<TARGET_FILE:silicon-sweep> --compare ${CMAKE_CURRENT_SOURCE_DIR}/silicon/hopper.txt)

include(conformance/cub.cmake)

if(TCGEN05_TRITON_PYTHON)
  add_test(NAME conformance.triton COMMAND ${TCGEN05_TRITON_PYTHON} -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/conformance/triton_test.py)
  set_tests_properties(conformance.triton PROPERTIES LABELS conformance ENVIRONMENT
    "TCGEN05_SIM=$<TARGET_FILE:tcgen05-sim>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tcgen05/sim/python;TRITON_DEFAULT_FP_FUSION=1")
else()
  add_skipped_test(conformance.triton "it needs Triton: run make conformance")
endif()

if(TCGEN05_CUTLASS_INCLUDE)
  include(conformance/cutlass.cmake)
else()
  add_skipped_test(conformance.cutlass "it needs CUTLASS's headers: run make conformance")
endif()
