cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX)

find_package(tcgen05 0.1 REQUIRED)

add_executable(plain main.cpp questions.cpp)
target_link_libraries(plain PRIVATE tcgen05::layout)
