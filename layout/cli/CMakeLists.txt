find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# What the Python module shares with the command.
add_library(layout_tool STATIC arguments.cpp pictures.cpp svg.cpp views.cpp)
target_include_directories(layout_tool INTERFACE .)
target_link_libraries(layout_tool PUBLIC layout fmt::fmt PRIVATE nlohmann_json::nlohmann_json)
target_sources(layout_tool PRIVATE $<TARGET_OBJECTS:tcgen05_words>)

add_executable(tcgen05-layout answer.cpp main.cpp maps.cpp p_views.cpp questions.cpp)
# The command also builds without CUDA, where the simulator's own targets do not exist.
target_sources(tcgen05-layout PRIVATE
  ${PROJECT_SOURCE_DIR}/tcgen05/sim/io/overwrite.cpp ${PROJECT_SOURCE_DIR}/tcgen05/sim/io/whole_files.cpp)
target_include_directories(tcgen05-layout PRIVATE ${PROJECT_SOURCE_DIR}/tcgen05)
target_link_libraries(tcgen05-layout PRIVATE layout_tool CLI11::CLI11 nlohmann_json::nlohmann_json)

tcgen05_unity_build(layout_tool tcgen05-layout)
foreach(target layout_tool tcgen05-layout)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)  # Its work takes a millisecond.
endforeach()
