find_package(nlohmann_json 3.11 REQUIRED)

add_subdirectory(samples)

# What `graft plugins check` runs. It is a client of libgraft, like any other program.
add_library(graft_check STATIC
  backend.cpp check.cpp child.cpp examination.cpp other_kinds.cpp pass.cpp resizing.cpp strategy.cpp)
target_include_directories(graft_check PUBLIC ..)
target_link_libraries(graft_check
  PUBLIC graft PRIVATE graft_samples nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
