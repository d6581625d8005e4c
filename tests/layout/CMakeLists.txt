add_test_program(test-layout
  SOURCES algebra_test.cpp layout_test.cpp parse_test.cpp pasted_test.cpp questions_test.cpp
  LIBRARIES layout)
add_test(NAME layout.values COMMAND test-layout)

add_test_program(test-round-trips SOURCES round_trip_test.cpp LIBRARIES layout sim_core)
add_test(NAME layout.round_trips COMMAND test-round-trips)

add_test_program(test-tiles SOURCES tile_forms_test.cu tiles_test.cu LIBRARIES layout tcgen05 CUDA_ARCH 100f)
add_device_test(layout.tiles test-tiles sm_100a)

add_test_program(test-tma-layouts SOURCES tile_moves_test.cu tma_test.cu LIBRARIES layout tcgen05 CUDA_ARCH 90a)
add_device_test(layout.tma test-tma-layouts sm_90a)

add_test_program(test-algebra-on-device SOURCES device_algebra_test.cu LIBRARIES layout CUDA_ARCH 90)
add_device_test(layout.on_device test-algebra-on-device sm_90a)

add_test_program(test-layout-cli SOURCES cli_test.cpp LIBRARIES nlohmann_json::nlohmann_json)
target_compile_definitions(test-layout-cli PRIVATE PROGRAM_FOLDER="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}"
  DOCS_FOLDER="${PROJECT_SOURCE_DIR}/docs")
add_dependencies(test-layout-cli tcgen05-layout)
add_test(NAME layout.cli COMMAND test-layout-cli)

add_executable(example-one-tile ${PROJECT_SOURCE_DIR}/layout/examples/one_tile.cu)
target_link_libraries(example-one-tile PRIVATE layout tcgen05)
set_target_properties(example-one-tile PROPERTIES CUDA_ARCHITECTURES 100f)
add_dependencies(examples example-one-tile)
add_device_test(layout.example example-one-tile sm_100a)

# It holds only static_asserts, so building it is the test.
add_library(example-questions OBJECT ${PROJECT_SOURCE_DIR}/layout/examples/questions.cpp)
target_link_libraries(example-questions PRIVATE layout)

if(TCGEN05_CUTLASS_INCLUDE)
  add_conformance_program(cute-layouts SOURCES conformance/cute_algebra.cpp conformance/cute_maps.cpp
    conformance/cute_printing.cpp conformance/cute_tiling.cpp LIBRARIES layout CUDA::toolkit)
  target_include_directories(cute-layouts SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS}/cccl)
  add_test(NAME conformance.cute COMMAND cute-layouts)

  find_package(Python3 REQUIRED)
  add_test(NAME conformance.layout_cost COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/bench/layout/cost.py
    --nvcc ${CMAKE_CUDA_COMPILER} --cutlass ${TCGEN05_CUTLASS_INCLUDE})
  set_tests_properties(conformance.cute conformance.layout_cost PROPERTIES LABELS conformance)
  set_tests_properties(conformance.layout_cost PROPERTIES RUN_SERIAL ON)
else()
  add_skipped_test(conformance.cute "it needs CUTLASS's headers: run make conformance")
  add_skipped_test(conformance.layout_cost "it needs CUTLASS's headers: run make conformance")
endif()

if(TCGEN05_TRITON_PYTHON)
  add_test(NAME conformance.triton_layouts COMMAND ${TCGEN05_TRITON_PYTHON} -B -m pytest -q -p no:cacheprovider
    ${CMAKE_CURRENT_SOURCE_DIR}/conformance/triton_layouts_test.py)
  set_tests_properties(conformance.triton_layouts PROPERTIES LABELS conformance
    ENVIRONMENT TCGEN05_LAYOUT=$<TARGET_FILE:tcgen05-layout>)
  add_dependencies(conformance tcgen05-layout)
endif()
