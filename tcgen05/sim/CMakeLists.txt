# The simulator links none of the three libraries, so that a mistake on either side shows.

find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)

add_library(sim_report STATIC report.cpp)
target_include_directories(sim_report PUBLIC ${PROJECT_SOURCE_DIR}/tcgen05)
target_link_libraries(sim_report PUBLIC fmt::fmt PRIVATE nlohmann_json::nlohmann_json)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS ptx/*.cpp machine/*.cpp check/*.cpp)
add_library(sim_core STATIC ${core_sources})
target_link_libraries(sim_core PUBLIC sim_report Threads::Threads PRIVATE ${ZSTD_LIBRARY} ${LZ4_LIBRARY})
# Registers and memory are viewed as many types, and each float operation rounds as it is written.
target_compile_options(sim_core PUBLIC -fno-strict-aliasing
  PRIVATE -ffp-contract=off -fno-math-errno -fno-trapping-math -Wno-psabi)
target_precompile_headers(sim_core PRIVATE
  <algorithm> <cmath> <deque> <functional> <list> <map> <memory> <random> <ranges> <span>
  <unordered_map> <fmt/format.h>)

# The names that the real runtime and driver export, for runtime/refusals.cpp.
get_target_property(real_runtime CUDA::cudart IMPORTED_LOCATION)
find_library(DRIVER_STUB cuda HINTS ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES stubs REQUIRED)
execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${real_runtime} ${DRIVER_STUB}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " T _*cu[A-Za-z0-9_]+" symbols "${symbols}")
list(REMOVE_DUPLICATES symbols)
list(TRANSFORM symbols REPLACE " T (.+)" "SIM_API_FUNCTION(\\1)")
list(JOIN symbols "\n" symbols)
file(CONFIGURE OUTPUT cuda_api_functions.inc CONTENT "${symbols}\n")

file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(sim_runtime SHARED ${runtime_sources})
target_include_directories(sim_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sim_runtime PRIVATE sim_core CUDA::toolkit ${CMAKE_DL_LIBS})
target_link_options(sim_runtime PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
set_target_properties(sim_runtime PROPERTIES
  OUTPUT_NAME cudart
  SUFFIX .so.13
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tcgen05-sim)
add_custom_command(TARGET sim_runtime POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcudart.so.13 $<TARGET_FILE_DIR:sim_runtime>/libcuda.so.1)

add_executable(tcgen05-sim cli/main.cpp cli/program_probe.cpp)
target_link_libraries(tcgen05-sim PRIVATE sim_report CLI11::CLI11 CUDA::toolkit ${CMAKE_DL_LIBS})
add_dependencies(tcgen05-sim sim_runtime)
