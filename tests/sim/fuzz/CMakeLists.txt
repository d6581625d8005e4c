# A project of its own, since libFuzzer needs clang. `make fuzz` builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(tcgen05_fuzz LANGUAGES CXX)

find_package(CUDAToolkit 13 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
cmake_path(SET sim NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../../tcgen05/sim)
include_directories(${sim}/..)
add_compile_options(-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS
  -gline-tables-only -fno-strict-aliasing -Wno-psabi)
add_link_options(-fsanitize=fuzzer,address,undefined)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${sim}/*.cpp)
list(FILTER sources EXCLUDE REGEX "/sim/(cli|profile|runtime|session)/")
add_library(subject STATIC ${sources} ${sim}/cli/launcher/description.cpp)
target_link_libraries(subject PUBLIC fmt::fmt CUDA::toolkit PRIVATE nlohmann_json::nlohmann_json elf zstd lz4)

foreach(input fatbin launch npy ptx)
  add_executable(fuzz-${input} ${input}_fuzzer.cpp)
  target_link_libraries(fuzz-${input} PRIVATE subject)
endforeach()

add_executable(fuzz-sass sass_fuzzer.cpp ${sim}/profile/sass.cpp)

# The readers of the other two commands, and of suppressions.
cmake_path(SET root NORMALIZE ${sim}/../..)
file(GLOB notation CONFIGURE_DEPENDS ${root}/layout/src/notation/*.cpp)
add_executable(fuzz-layout layout_fuzzer.cpp ${notation} ${root}/layout/src/print.cpp ${root}/layout/src/refusal.cpp)
target_include_directories(fuzz-layout PRIVATE ${root}/layout/include ${root}/tcgen05/include)

set(readers host_problem.cpp npz.cpp safetensors.cpp tensor_file.cpp tensor_name.cpp)
list(TRANSFORM readers PREPEND ${root}/fmha/cli/)
add_executable(fuzz-tensors tensors_fuzzer.cpp ${readers})
target_include_directories(fuzz-tensors PRIVATE ${root}/fmha/cli ${root}/fmha/include ${root}/tcgen05/include)
target_link_libraries(fuzz-tensors PRIVATE subject zip)

add_executable(fuzz-suppressions suppressions_fuzzer.cpp ${sim}/session/suppressions.cpp)
target_link_libraries(fuzz-suppressions PRIVATE subject)

include(${root}/cmake/Unity.cmake)
tcgen05_unity_build(subject)
