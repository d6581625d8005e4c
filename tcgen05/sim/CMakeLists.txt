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
target_precompile_headers(sim_core PRIVATE
  <algorithm> <cmath> <deque> <functional> <list> <map> <memory> <random> <ranges> <span>
  <unordered_map> <fmt/format.h>)

# The names that the real runtime and driver export, for runtime/unprovided.cpp.
get_target_property(real_runtime CUDA::cudart IMPORTED_LOCATION)
find_library(DRIVER_STUB cuda HINTS ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES stubs REQUIRED)
execute_process(COMMAND ${CMAKE_NM} -D --defined-only ${real_runtime} ${DRIVER_STUB}
  OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL " T _*cu[A-Za-z0-9_]+" symbols "${symbols}")
list(TRANSFORM symbols REPLACE " T " "")
file(STRINGS runtime/later_functions.txt later_functions REGEX "^cu")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS runtime/later_functions.txt)
list(APPEND symbols ${later_functions})
list(REMOVE_DUPLICATES symbols)

# `--default-stream per-thread` makes programs call second names, which a linker script makes
# aliases. Only the beginning of a capture must tell the two default streams apart.
set(aliases "")
foreach(symbol ${symbols})
  if(symbol MATCHES "^(.+)_pt(sz|ds)$")
    set(plain ${CMAKE_MATCH_1})
    if(plain IN_LIST symbols AND NOT plain MATCHES "StreamBeginCapture")
      list(REMOVE_ITEM symbols ${symbol})
      string(APPEND aliases "${symbol} = ${plain};\n")
    endif()
  endif()
endforeach()
file(CONFIGURE OUTPUT per_thread_aliases.ld CONTENT "${aliases}")
list(TRANSFORM symbols REPLACE "(.+)" "SIM_API_FUNCTION(\\1)")
list(JOIN symbols "\n" symbols)
file(CONFIGURE OUTPUT cuda_api_functions.inc CONTENT "${symbols}\n")

file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
add_library(sim_runtime SHARED ${runtime_sources})
target_include_directories(sim_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(sim_runtime PRIVATE sim_core CUDA::toolkit ${CMAKE_DL_LIBS})
target_link_options(sim_runtime PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/per_thread_aliases.ld
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/runtime/exports.map)
set_target_properties(sim_runtime PROPERTIES
  OUTPUT_NAME cudart
  SUFFIX .so.13
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tcgen05-sim)
add_custom_command(TARGET sim_runtime POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink libcudart.so.13 $<TARGET_FILE_DIR:sim_runtime>/libcuda.so.1)

# Its calls are checks and forwards, which are not worth the time that optimising them takes.
target_compile_options(sim_runtime PRIVATE -O1)
target_precompile_headers(sim_runtime PRIVATE <chrono> <deque> <filesystem> <functional> <map> <mutex> <sstream> <thread>)

add_library(sim_description STATIC cli/launcher/description.cpp)
target_link_libraries(sim_description PUBLIC sim_core CUDA::toolkit PRIVATE nlohmann_json::nlohmann_json)
target_compile_options(sim_description PUBLIC -O1)
add_executable(sim_launcher cli/launcher/buffers.cpp cli/launcher/main.cpp)
target_link_libraries(sim_launcher PRIVATE sim_description ${DRIVER_STUB})
set_target_properties(sim_launcher PROPERTIES
  OUTPUT_NAME launcher
  SKIP_BUILD_RPATH ON
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tcgen05-sim)

add_executable(tcgen05-sim cli/command_line.cpp cli/main.cpp cli/overwrite_guard.cpp cli/real_gpu.cpp)
target_compile_options(tcgen05-sim PRIVATE -O1)
target_link_libraries(tcgen05-sim PRIVATE sim_description CLI11::CLI11 ${CMAKE_DL_LIBS})
add_dependencies(tcgen05-sim sim_launcher sim_runtime)
add_executable(tcgen05::tcgen05-sim ALIAS tcgen05-sim)
