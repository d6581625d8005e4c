find_package(GTest REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set(TCGEN05_TEST_SIMULATOR tcgen05-sim CACHE STRING "The simulator of the device tests: a target or a path")

add_library(test_support INTERFACE)
target_include_directories(test_support INTERFACE .)
target_link_libraries(test_support INTERFACE GTest::gmock GTest::gtest_main)

# add_test_program(<name> SOURCES ... LIBRARIES ... [CUDA_ARCH <architectures>])
function(add_test_program name)
  cmake_parse_arguments(arg "" "" "SOURCES;LIBRARIES;CUDA_ARCH" ${ARGN})
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE test_support ${arg_LIBRARIES})
  # Tests spend their time compiling, and little in their own code.
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
  tcgen05_unity_build(${name})
  if(arg_CUDA_ARCH)
    set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES "${arg_CUDA_ARCH}")
  endif()
endfunction()

# add_device_test(<name> <program> <arch> [SEED <n>] [SMS <n>] [SHARDS <n>] [ARGS ...])
# Runs on the real GPU if it is of that family, and otherwise in the simulator, where three SMs make
# persistent kernels take several tiles. Of a slow suite's SHARDS, all but the first get the label
# `release`, which `make test` leaves to `make release-check`.
function(add_device_test name program arch)
  cmake_parse_arguments(arg "" "SEED;SMS;SHARDS" "ARGS" ${ARGN})
  if(NOT arg_SEED)
    set(arg_SEED 0)
  endif()
  if(NOT arg_SMS)
    set(arg_SMS 3)
  endif()
  set(command ${TCGEN05_TEST_SIMULATOR} --prefer-gpu --strict --arch ${arch} --sms ${arg_SMS}
    --seed ${arg_SEED} -- $<TARGET_FILE:${program}> ${arg_ARGS})
  add_test(NAME ${name} COMMAND ${command})
  if(NOT arg_SHARDS)
    return()
  endif()
  set(shard "GTEST_TOTAL_SHARDS=${arg_SHARDS};GTEST_SHARD_INDEX=")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${shard}0")
  math(EXPR last "${arg_SHARDS} - 1")
  foreach(index RANGE 1 ${last})
    add_test(NAME ${name}.shard${index} COMMAND ${command})
    set_tests_properties(${name}.shard${index} PROPERTIES ENVIRONMENT "${shard}${index}" LABELS release)
  endforeach()
endfunction()

# Stands for a test whose data is absent, so that CTest lists it as skipped and gives the reason.
function(add_skipped_test name reason)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "^Skipped: ")
endfunction()

set(TCGEN05_CUTLASS_INCLUDE "" CACHE PATH "CUTLASS's headers, for the conformance tests")
add_custom_target(conformance DEPENDS tcgen05-sim)

find_program(CCACHE ccache)

# A test program on others' headers, which only `make conformance` builds. These are slow to compile
# and seldom change, so ccache keeps them, for checkouts in any folder.
function(add_conformance_program name)
  add_test_program(${name} ${ARGN})
  if(TCGEN05_CUTLASS_INCLUDE)
    # CMake would give nvcc `-isystem=FOLDER`, in which ccache does not see a path.
    target_compile_options(${name} PRIVATE "SHELL:-isystem \"${TCGEN05_CUTLASS_INCLUDE}\"")
  endif()
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL ON)
  if(CCACHE AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(launcher env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${CCACHE})
    set_target_properties(${name} PROPERTIES
      CUDA_COMPILER_LAUNCHER "${launcher}" CXX_COMPILER_LAUNCHER "${launcher}")
  endif()
  add_dependencies(conformance ${name})
endfunction()

add_subdirectory(tcgen05)
add_subdirectory(layout)
add_subdirectory(sim)
add_subdirectory(sim/checks)
add_subdirectory(fmha)
add_subdirectory(package)
