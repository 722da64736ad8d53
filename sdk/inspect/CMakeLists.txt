find_package(nlohmann_json 3.11 REQUIRED)
find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)

# What describes, profiles and debugs a model, for the command and for Python. It is a client of
# libgraft, like any other program.
add_library(graft_inspect STATIC
  comparison.cpp debug.cpp fault.cpp info.cpp model_file.cpp onnx_outline.cpp outline.cpp profile.cpp
  reduction.cpp text_outline.cpp trials.cpp)
target_include_directories(graft_inspect PUBLIC ..)
target_include_directories(graft_inspect SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(graft_inspect PUBLIC graft graft_owned_tensor nlohmann_json::nlohmann_json)
