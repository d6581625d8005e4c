# How this project's own targets are compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The simulator stands in for the shared runtime, and quotes source lines from -lineinfo.
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-lineinfo>)

add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra,-Wno-unknown-pragmas>")
if(TCGEN05_WARNINGS_AS_ERRORS)
  add_compile_options(
    $<$<COMPILE_LANGUAGE:CXX>:-Werror>
    $<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>)
endif()

if(TCGEN05_BUILD_TOOLS)
  find_package(fmt QUIET)
  if(NOT fmt_FOUND)
    message(FATAL_ERROR "The commands need fmt, CLI11, nlohmann-json, zstd, lz4, libelf and libzip. "
      "`sh cmake/setup.sh build` installs them, and -DTCGEN05_BUILD_TOOLS=OFF does without.")
  elseif(fmt_VERSION VERSION_GREATER_EQUAL 12)
    add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)  # Keeps fmt::format in <fmt/core.h>.
  endif()
endif()

# Declares one of the three libraries, whose headers are in ./include.
function(tcgen05_add_library name)
  set(type STATIC)
  # The wheel's module, command and CMake package then share one copy of the kernels.
  if(SKBUILD AND tcgen05_IS_TOP_LEVEL AND name STREQUAL "fmha")
    set(type SHARED)
  endif()
  add_library(${name} ${type} ${ARGN})
  add_library(tcgen05::${name} ALIAS ${name})
  target_include_directories(${name} PUBLIC
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endfunction()
