# A user's project, which check.sh builds against an installed copy.
cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 100a)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
project(user LANGUAGES CXX CUDA)

find_package(tcgen05 0.1 REQUIRED)

add_executable(one-tile ../../layout/examples/one_tile.cu)
target_link_libraries(one-tile PRIVATE tcgen05::tcgen05 tcgen05::layout)

add_executable(attend ../../fmha/examples/attend.cpp)
target_link_libraries(attend PRIVATE tcgen05::fmha)
