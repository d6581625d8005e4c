add_test_program(test-layout SOURCES layout_test.cpp LIBRARIES layout)
add_test(NAME layout.values COMMAND test-layout)

add_test_program(test-tiles SOURCES tiles_test.cu LIBRARIES layout tcgen05 CUDA_ARCH 100f)
add_device_test(layout.tiles test-tiles sm_100a)

add_executable(example-one-tile ${PROJECT_SOURCE_DIR}/layout/examples/one_tile.cu)
target_link_libraries(example-one-tile PRIVATE layout tcgen05)
set_target_properties(example-one-tile PROPERTIES CUDA_ARCHITECTURES 100f)
add_device_test(layout.example example-one-tile sm_100a)
