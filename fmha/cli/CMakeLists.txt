find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)  # Debian 12's minizip misreads archives beyond 2 GiB.

# Problems on the host, and their fp64 answers. The tests and benchmarks use them too. It leaves
# the choice of kernels to the program, and fmha_host adds them all.
add_library(fmha_problems STATIC device_problem.cpp gradients.cpp host_problem.cpp
  quantized_problem.cpp reference.cpp)
target_include_directories(fmha_problems PUBLIC . ../include)
target_link_libraries(fmha_problems PUBLIC tcgen05)
add_library(fmha_host INTERFACE)
target_link_libraries(fmha_host INTERFACE fmha_problems fmha)

# The parts of the command that are tested on their own.
add_library(fmha_command STATIC error_clusters.cpp npz.cpp progress.cpp rounding.cpp safetensors.cpp
  tensor_file.cpp tensor_name.cpp)
target_link_libraries(fmha_command PUBLIC fmha_problems sim_io fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${ZIP_LIBRARY})
target_include_directories(fmha_command SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
target_compile_options(fmha_command PUBLIC -O1)  # The time goes to the kernel and the reference.

add_library(fmha_main OBJECT command_files.cpp command_line.cpp listed_keys.cpp main.cpp)
target_link_libraries(fmha_main PUBLIC fmha_command PRIVATE CLI11::CLI11)
tcgen05_unity_build(fmha_command fmha_main)

add_executable(tcgen05-fmha)
target_link_libraries(tcgen05-fmha PRIVATE fmha_main fmha_command fmha_host)
set_target_properties(tcgen05-fmha PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(tcgen05-fmha tcgen05-sim)

# What `make run` builds.
add_executable(tcgen05-fmha-basic EXCLUDE_FROM_ALL basic.cpp)
target_link_libraries(tcgen05-fmha-basic PRIVATE fmha_main fmha_forward fmha_portable fmha_sm100
  fmha_sm103)
add_dependencies(tcgen05-fmha-basic tcgen05-sim)
