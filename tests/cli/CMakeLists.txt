find_package(nlohmann_json 3.11 REQUIRED)

graft_add_test(cli_test SOURCES command_test.cpp files_test.cpp
  LIBRARIES graft_cli_files nlohmann_json::nlohmann_json)
target_include_directories(cli_test SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_compile_definitions(cli_test PRIVATE
  GRAFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" GRAFT_COMMAND="$<TARGET_FILE:graft-cli>")
add_dependencies(cli_test graft-cli)
