find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(tcgen05-layout agree.cpp answer.cpp arguments.cpp main.cpp maps.cpp p_views.cpp
  pictures.cpp questions.cpp svg.cpp)
# The command also builds without CUDA, where the simulator's own targets do not exist.
target_sources(tcgen05-layout PRIVATE
  ${PROJECT_SOURCE_DIR}/tcgen05/sim/io/overwrite.cpp ${PROJECT_SOURCE_DIR}/tcgen05/sim/io/whole_files.cpp)
target_include_directories(tcgen05-layout PRIVATE ${PROJECT_SOURCE_DIR}/tcgen05)
target_link_libraries(tcgen05-layout PRIVATE layout tcgen05_words CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_compile_options(tcgen05-layout PRIVATE $<$<CONFIG:Release>:-O1>)  # Its work takes a millisecond.
