# add_cub_program(<program> <source> [options of the simulator]). CUB and Thrust come with the toolkit.
function(add_cub_program program source)
  add_conformance_program(${program} SOURCES ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/${source} CUDA_ARCH 100a-virtual)
  target_compile_options(${program} PRIVATE -Xcompiler=-O0)
  foreach(seed 0 1)
    add_test(NAME conformance.${program}.${seed}
      COMMAND tcgen05-sim --sms 4 --seed ${seed} ${ARGN} -- $<TARGET_FILE:${program}>)
    set_tests_properties(conformance.${program}.${seed} PROPERTIES LABELS conformance)
  endforeach()
endfunction()

add_cub_program(cub-block cub_block.cu)
add_cub_program(cub-block-debug cub_block.cu)
build_for_debugging(cub-block-debug)

# The merge sort of CUB 3.0.1 has a race, since fixed (https://github.com/NVIDIA/cccl/pull/5456): it
# reads its partitions before griddepcontrol.wait. One test must find it, and the others set it aside.
find_file(CUB_VERSION_HEADER cub/version.cuh HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl REQUIRED)
file(STRINGS ${CUB_VERSION_HEADER} has_race REGEX "define CUB_VERSION 300001")
if(has_race)
  add_cub_program(cub-device cub_device.cu
    --silence=dependent-launch@agent_merge_sort.cuh:511 --silence=dependent-launch@agent_merge_sort.cuh:512)
  add_test(NAME conformance.cub-race COMMAND tcgen05-sim -- $<TARGET_FILE:cub-device> --gtest_filter=Thrust.*)
  set_tests_properties(conformance.cub-race PROPERTIES LABELS conformance
    PASS_REGULAR_EXPRESSION "\\[dependent-launch\\]\n[^\n]*\n[^\n]*agent_merge_sort.cuh:511")
else()
  add_cub_program(cub-device cub_device.cu)
endif()
