# Lists the functions that NVIDIA's libraries export, for unprovided.cpp and per_thread_stream.cpp.

function(exported_functions result)
  execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${ARGN}
    OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " T _*cu[A-Za-z0-9_]+" symbols "${symbols}")
  list(TRANSFORM symbols REPLACE " T " "")
  set(${result} ${symbols} PARENT_SCOPE)
endfunction()

get_target_property(real_runtime CUDA::cudart IMPORTED_LOCATION)
exported_functions(functions ${real_runtime} ${DRIVER_STUB})
set(later_list ${CMAKE_CURRENT_LIST_DIR}/later_functions.txt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${later_list})
file(STRINGS ${later_list} later_functions REGEX "^cu")
list(APPEND functions ${later_functions})
list(REMOVE_DUPLICATES functions)

# NVIDIA's cuBLAS must never be given one of the simulator's handles.
if(cublas IN_LIST served_libraries)
  get_target_property(real_cublas CUDA::cublas IMPORTED_LOCATION)
  exported_functions(cublas_functions ${real_cublas})
  list(FILTER cublas_functions EXCLUDE REGEX "^cublasGet(Status|Property|CudartVersion)")
  list(APPEND functions ${cublas_functions}
    cublasLtMatmulAlgoCheck cublasLtMatmulAlgoGetIds cublasLtMatmulAlgoInit cublasLtMatrixTransform)
endif()

set(unprovided "")
set(per_thread "")
foreach(name ${functions})
  string(REGEX REPLACE "_pt(sz|ds)$" "" plain ${name})
  if(NOT plain STREQUAL name AND plain IN_LIST functions)
    string(APPEND per_thread "SIM_PER_THREAD_FUNCTION(${name}, ${plain})\n")
  else()
    string(APPEND unprovided "SIM_API_FUNCTION(${name})\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT cuda_api_functions.inc CONTENT "${unprovided}")
file(CONFIGURE OUTPUT per_thread_functions.inc CONTENT "${per_thread}")
