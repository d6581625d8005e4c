find_package(benchmark REQUIRED)

# add_benchmark(<library> <sources>... [ONLY <pattern>]) builds bench-<library>, and a test that runs
# each of its cases once, or those that match. The simulator shows that they work; it is never asked
# for a rate.
function(add_benchmark name)
  cmake_parse_arguments(arg "" "ONLY" "" ${ARGN})
  add_executable(bench-${name} ${arg_UNPARSED_ARGUMENTS})
  target_include_directories(bench-${name} PRIVATE . ../tests)
  target_link_libraries(bench-${name} PRIVATE benchmark::benchmark_main)
  tcgen05_unity_build(bench-${name})
  if(benchmark_VERSION VERSION_LESS 1.8)
    set(once --benchmark_min_time=0)
  else()
    set(once --benchmark_min_time=1x)
  endif()
  add_device_test(bench.${name} bench-${name} sm_100a ARGS ${once} --benchmark_filter=${arg_ONLY})
  set_tests_properties(bench.${name} PROPERTIES FAIL_REGULAR_EXPRESSION "WRONG")
endfunction()

add_library(bench_blackwell OBJECT tcgen05/mma_bench.cu tcgen05/tmem_bench.cu)
target_include_directories(bench_blackwell PRIVATE . ../tests)
target_link_libraries(bench_blackwell PRIVATE benchmark::benchmark tcgen05)
set_target_properties(bench_blackwell PROPERTIES CUDA_ARCHITECTURES "100a;103a")

add_benchmark(tcgen05 tcgen05/cublas_gemm.cpp tcgen05/gemm_bench.cpp tcgen05/moe_bench.cpp
  tcgen05/tma_bench.cu)
list(TRANSFORM TCGEN05_GEMM_STEPS PREPEND gemm_ OUTPUT_VARIABLE gemm_steps)
target_link_libraries(bench-tcgen05 PRIVATE bench_blackwell ${gemm_steps} example-moe CUDA::cublasLt)
set_target_properties(bench-tcgen05 PROPERTIES CUDA_ARCHITECTURES "90a;100f")

add_benchmark(layout layout/bank_bench.cu layout/layout_bench.cpp)
target_link_libraries(bench-layout PRIVATE layout)
set_target_properties(bench-layout PROPERTIES CUDA_ARCHITECTURES "90;100")

add_executable(attention-job sim/attention_job.cpp)
target_link_libraries(attention-job PRIVATE fmha)
find_library(OPENBLAS_LIBRARY openblas REQUIRED)
add_benchmark(sim sim/attention_bench.cpp sim/checks_bench.cpp sim/instruction_bench.cpp sim/memory_bench.cpp
  ONLY "size:1/|ctas:400/laps:16/|laps:2/|softmax|mma")
add_test(NAME bench.sim.long_pipeline COMMAND bench-sim --benchmark_filter=laps:20000)
set_tests_properties(bench.sim.long_pipeline PROPERTIES FAIL_REGULAR_EXPRESSION "WRONG" LABELS release)
target_link_libraries(bench-sim PRIVATE sim_core ${OPENBLAS_LIBRARY})
target_compile_definitions(bench-sim PRIVATE
  SIMULATOR="$<TARGET_FILE:tcgen05-sim>" ATTENTION_JOB="$<TARGET_FILE:attention-job>")
add_dependencies(bench-sim attention-job tcgen05-sim)

add_benchmark(fmha fmha/attention_bench.cpp fmha/fp8_bench.cpp fmha/latent_bench.cpp
  ../tests/fmha/mla/host_cache.cpp)
target_link_libraries(bench-fmha PRIVATE fmha_host)

add_test(NAME bench.modelled
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/modelled.py ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} --bounds)
set_tests_properties(bench.modelled PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped: ")

# The programs that hold the timing model to a card. They are built only when asked for.
add_executable(model-probes EXCLUDE_FROM_ALL
  model/access_probes.cu model/memory_probes.cu model/mix_probes.cu model/pattern_probes.cu model/pipe_probes.cu
  model/probes.cpp model/queue_probes.cu model/sm_probes.cu model/wgmma_probes.cu)
target_include_directories(model-probes PRIVATE . ../tests ../fmha/src)
target_compile_options(model-probes PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--extended-lambda>)
target_link_libraries(model-probes PRIVATE layout tcgen05)
add_executable(model-launch-probes EXCLUDE_FROM_ALL model/launch_probes.cu)
target_include_directories(model-launch-probes PRIVATE . ../tests ../fmha/src)
target_link_libraries(model-launch-probes PRIVATE layout tcgen05)
add_executable(model-plain-kernels EXCLUDE_FROM_ALL model/plain_kernels.cu)
set_target_properties(model-probes model-launch-probes model-plain-kernels PROPERTIES CUDA_ARCHITECTURES 90a)
add_executable(model-attention EXCLUDE_FROM_ALL model/attention_once.cpp)
target_include_directories(model-attention PRIVATE ../tests)
target_link_libraries(model-attention PRIVATE fmha)

# What fmha/peers.py loads.
add_library(fmha-for-peers MODULE fmha/peers_entry.cpp)
target_link_libraries(fmha-for-peers PRIVATE fmha)
set_target_properties(fmha-for-peers PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
