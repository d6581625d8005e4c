cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

find_package(tcgen05 0.1 REQUIRED COMPONENTS fmha)

add_executable(attend attend.cpp)
target_link_libraries(attend PRIVATE tcgen05::fmha)
