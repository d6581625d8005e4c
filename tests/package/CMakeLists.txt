# The quick checks. `make release-check` runs the scripts here in full.

add_test(NAME package.installed
  COMMAND sh ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_BINARY_DIR} installed)
set_tests_properties(package.installed PROPERTIES
  ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CUDACXX=${CMAKE_CUDA_COMPILER}")
add_test(NAME package.manual
  COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/manual_test.py ${CMAKE_CUDA_COMPILER} ${PROJECT_BINARY_DIR})
add_test(NAME package.report COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/report_test.py)
