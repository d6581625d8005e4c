# Gives tcgen05::layout everywhere, and the rest where the CUDA Toolkit is. The components are
# layout, tcgen05, fmha and tcgen05-sim.

include(${CMAKE_CURRENT_LIST_DIR}/plain-targets.cmake)

if(NOT EXISTS ${CMAKE_CURRENT_LIST_DIR}/cuda-targets.cmake)
  set(_tcgen05_lack "this copy was built without CUDA")
elseif(NOT tcgen05_FIND_COMPONENTS STREQUAL "layout")
  find_package(CUDAToolkit 13 QUIET)
  if(CUDAToolkit_FOUND)
    include(${CMAKE_CURRENT_LIST_DIR}/Cuda20.cmake)
    include(${CMAKE_CURRENT_LIST_DIR}/SimulatedTest.cmake)
    include(${CMAKE_CURRENT_LIST_DIR}/cuda-targets.cmake)
  else()
    set(_tcgen05_lack "the CUDA Toolkit 13 was not found (install it, and set CUDACXX to its nvcc)")
  endif()
endif()

if(_tcgen05_lack AND NOT tcgen05_FIND_COMPONENTS AND NOT tcgen05_FIND_QUIETLY)
  message(STATUS "tcgen05: ${_tcgen05_lack}, so there is only tcgen05::layout")
endif()

foreach(_tcgen05_part IN LISTS tcgen05_FIND_COMPONENTS)
  set(tcgen05_${_tcgen05_part}_FOUND FALSE)
  if(TARGET tcgen05::${_tcgen05_part})
    set(tcgen05_${_tcgen05_part}_FOUND TRUE)
  elseif(tcgen05_FIND_REQUIRED_${_tcgen05_part})
    set(tcgen05_FOUND FALSE)
    string(JOIN ": " tcgen05_NOT_FOUND_MESSAGE "There is no tcgen05::${_tcgen05_part}" ${_tcgen05_lack})
  endif()
endforeach()
unset(_tcgen05_lack)
unset(_tcgen05_part)
