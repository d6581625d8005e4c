find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h REQUIRED)
find_library(ZIP_LIBRARY zip REQUIRED)  # Debian 12's minizip misreads archives beyond 2 GiB.

# Problems on the host, and their fp64 answers. The tests and benchmarks use it too.
add_library(fmha_host STATIC device_problem.cpp host_problem.cpp quantized_problem.cpp
  reference.cpp)
target_include_directories(fmha_host PUBLIC .)
target_link_libraries(fmha_host PUBLIC fmha)

# The parts of the command that are tested on their own.
add_library(fmha_command STATIC error_clusters.cpp npz.cpp progress.cpp rounding.cpp safetensors.cpp
  tensor_file.cpp tensor_name.cpp)
target_link_libraries(fmha_command PUBLIC fmha_host sim_io fmt::fmt
  PRIVATE nlohmann_json::nlohmann_json Threads::Threads ${ZIP_LIBRARY})
target_include_directories(fmha_command SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
target_compile_options(fmha_command PUBLIC -O1)  # The time goes to the kernel and the reference.

add_executable(tcgen05-fmha command_files.cpp command_line.cpp listed_keys.cpp main.cpp)
target_link_libraries(tcgen05-fmha PRIVATE fmha_command CLI11::CLI11)
set_target_properties(tcgen05-fmha PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
add_dependencies(tcgen05-fmha tcgen05-sim)
