find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(tcgen05-layout answer.cpp main.cpp maps.cpp pictures.cpp questions.cpp svg.cpp)
target_link_libraries(tcgen05-layout PRIVATE layout tcgen05_words CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_compile_options(tcgen05-layout PRIVATE $<$<CONFIG:Release>:-O1>)  # Its work takes a millisecond.
