cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX CUDA)

find_package(tcgen05 0.1 REQUIRED)

enable_testing()
tcgen05_add_test(one-tile SOURCES one_tile.cu)
