add_subdirectory(files)

find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_executable(graft-cli
  arguments.cpp bench.cpp compile.cpp console.cpp inference.cpp inputs.cpp job.cpp listings.cpp
  main.cpp profile.cpp run.cpp tune.cpp)
target_link_libraries(graft-cli PRIVATE graft graft_cli_files CLI11::CLI11 nlohmann_json::nlohmann_json)
add_dependencies(graft-cli graft-worker-process)
set_target_properties(graft-cli PROPERTIES OUTPUT_NAME graft)
