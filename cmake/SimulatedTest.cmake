# tcgen05_add_test(<name> SOURCES <file>... [LIBRARIES <target>...] [ARCH sm_100a|sm_103a|sm_90a]
#                  [OPTIONS <option of tcgen05-sim>...] [ARGS <argument>...])
#
# Builds the program <name> on the wrappers and layouts, in the way that the simulator needs, and adds
# the test <name>. It fails if the program does, or if the simulator finds an error.
function(tcgen05_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ARCH" "SOURCES;LIBRARIES;OPTIONS;ARGS")
  if(arg_UNPARSED_ARGUMENTS OR NOT arg_SOURCES)
    message(FATAL_ERROR "Call tcgen05_add_test(<name> SOURCES ... [LIBRARIES ...] [ARCH ...] [OPTIONS ...] [ARGS ...])")
  endif()
  if(NOT arg_ARCH)
    set(arg_ARCH sm_100a)
  endif()
  if(NOT arg_ARCH MATCHES "^sm_(100a|103a|90a)$")
    message(FATAL_ERROR "tcgen05_add_test: ARCH is ${arg_ARCH} but must be sm_100a, sm_103a or sm_90a")
  endif()
  set(architecture ${CMAKE_MATCH_1})

  if(TARGET tcgen05::tcgen05-sim)
    set(simulator tcgen05::tcgen05-sim)
  else()
    find_program(TCGEN05_SIM tcgen05-sim)
    if(NOT TCGEN05_SIM)
      message(FATAL_ERROR "tcgen05_add_test needs tcgen05-sim. Put it on the PATH, or set TCGEN05_BUILD_TOOLS.")
    endif()
    set(simulator ${TCGEN05_SIM})
  endif()

  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE tcgen05::tcgen05 tcgen05::layout ${arg_LIBRARIES})
  target_compile_options(${name} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)
  set_target_properties(${name} PROPERTIES CUDA_ARCHITECTURES ${architecture} CUDA_RUNTIME_LIBRARY Shared)
  add_test(NAME ${name}
    COMMAND ${simulator} --arch ${arg_ARCH} ${arg_OPTIONS} -- $<TARGET_FILE:${name}> ${arg_ARGS})
endfunction()
