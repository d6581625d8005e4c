# The simulator links none of the three libraries, so that a mistake on either side shows.

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)
find_library(ELF_LIBRARY elf REQUIRED)

# The commands share these readers of files. The libraries do not use them.
add_library(sim_io STATIC io/json_node.cpp io/npy.cpp io/overwrite.cpp io/whole_files.cpp)
target_include_directories(sim_io PUBLIC ${PROJECT_SOURCE_DIR}/tcgen05)
target_link_libraries(sim_io PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)

file(GLOB report_sources CONFIGURE_DEPENDS findings/*.cpp session/*.cpp)
add_library(sim_report STATIC ${report_sources})
target_link_libraries(sim_report PUBLIC sim_io PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(sim_report PRIVATE -O1)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ptx/*.cpp numerics/*.cpp program/*.cpp memory/*.cpp
  events/*.cpp machine/*.cpp units/*.cpp decode/*.cpp instructions/*.cpp check/*.cpp trace/*.cpp)
add_library(sim_core STATIC ${core_sources})
target_link_libraries(sim_core PUBLIC sim_report Threads::Threads PRIVATE ${ZSTD_LIBRARY} ${LZ4_LIBRARY} ${ELF_LIBRARY})
# Registers and memory are viewed as many types, and each float operation rounds as it is written.
target_compile_options(sim_core PUBLIC -fno-strict-aliasing
  PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math -Wno-psabi)

file(GLOB profile_sources CONFIGURE_DEPENDS profile/*.cpp)
add_library(sim_profile STATIC ${profile_sources})
target_link_libraries(sim_profile PUBLIC sim_core PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(profile/output.cpp profile/summary.cpp PROPERTIES COMPILE_OPTIONS -O1)

find_library(DRIVER_STUB cuda HINTS ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES stubs REQUIRED)

# A toolkit may lack NVIDIA's libraries. The simulator needs their headers, and links none of them.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp runtime/api/*.cpp)
set(served_libraries "")
foreach(library cublas curand nvrtc)
  # Another toolkit's header would bring its own, older types in.
  find_file(${library}_header ${library}.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH NO_CACHE)
  if(TARGET CUDA::${library} AND ${library}_header)
    list(APPEND served_libraries ${library})
    list(APPEND runtime_sources runtime/libraries/${library}.cpp)
  else()
    message(STATUS "tcgen05: the toolkit has no ${library}, so the simulator will not serve it")
  endif()
endforeach()
if(cublas IN_LIST served_libraries)
  list(APPEND runtime_sources runtime/libraries/cublas_lt.cpp runtime/libraries/matmul.cpp)
endif()
include(runtime/exports.cmake)

add_library(sim_runtime SHARED ${runtime_sources})
target_include_directories(sim_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sim_runtime PRIVATE sim_profile CUDA::toolkit ${CMAKE_DL_LIBS})
target_link_options(sim_runtime PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
set_target_properties(sim_runtime PROPERTIES
  OUTPUT_NAME cudart
  SUFFIX .so.13
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tcgen05-sim)
add_custom_command(TARGET sim_runtime POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcudart.so.13 $<TARGET_FILE_DIR:sim_runtime>/libcuda.so.1
  COMMAND ${CMAKE_COMMAND} -E create_symlink ${CMAKE_CURRENT_SOURCE_DIR}/python/site $<TARGET_FILE_DIR:sim_runtime>/python)

# Its calls are checks and forwards, which are not worth the time that optimising them takes.
target_compile_options(sim_runtime PRIVATE -O1)

add_library(sim_description STATIC cli/launcher/description.cpp)
target_link_libraries(sim_description PUBLIC sim_core CUDA::toolkit PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(sim_description PUBLIC -O1)
add_executable(sim_launcher cli/launcher/buffers.cpp cli/launcher/main.cpp)
target_link_libraries(sim_launcher PRIVATE sim_description ${DRIVER_STUB})
set_target_properties(sim_launcher PROPERTIES
  OUTPUT_NAME launcher
  SKIP_BUILD_RPATH ON
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tcgen05-sim)

add_executable(tcgen05-sim cli/command_line.cpp cli/main.cpp cli/overwrite_guard.cpp cli/profile_files.cpp
  cli/real_gpu.cpp)
target_compile_options(tcgen05-sim PRIVATE -O1)
target_link_libraries(tcgen05-sim PRIVATE sim_description CLI11::CLI11 nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_dependencies(tcgen05-sim sim_launcher sim_runtime)
add_executable(tcgen05::tcgen05-sim ALIAS tcgen05-sim)

# These two must not see the CUDA headers.
set_source_files_properties(runtime/per_thread_stream.cpp runtime/unprovided.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
tcgen05_unity_build(sim_io sim_report sim_core sim_profile sim_runtime sim_launcher tcgen05-sim)
