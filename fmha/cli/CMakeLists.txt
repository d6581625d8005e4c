find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

# Problems on the host, their fp64 answers and their files. The tests and benchmarks use it too.
add_library(fmha_host STATIC device_problem.cpp host_problem.cpp npy.cpp reference.cpp)
target_include_directories(fmha_host PUBLIC .)
target_link_libraries(fmha_host PUBLIC fmha PRIVATE npy fmt::fmt)

add_executable(tcgen05-fmha command_line.cpp main.cpp)
target_link_libraries(tcgen05-fmha PRIVATE fmha_host CLI11::CLI11 fmt::fmt)
set_target_properties(tcgen05-fmha PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(tcgen05-fmha tcgen05-sim)
