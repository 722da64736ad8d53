graft_add_plugin(dial SOURCES dial.cpp DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(graft-plugin-dial PRIVATE -O0)

find_package(nlohmann_json 3.11 REQUIRED)
find_package(SQLite3 REQUIRED)
find_program(GRAFT_NATS_SERVER nats-server PATHS /usr/sbin REQUIRED)
find_program(GRAFT_OPENSSL openssl REQUIRED)
graft_add_test(tuning_test SOURCES command_test.cpp tuner_test.cpp
  LIBRARIES graft_test_support nlohmann_json::nlohmann_json SQLite::SQLite3)
add_dependencies(tuning_test graft-cli)
target_compile_definitions(tuning_test PRIVATE
  DIAL_PLUGIN="$<TARGET_FILE:graft-plugin-dial>"
  GRAFT_COMMAND="$<TARGET_FILE:graft-cli>"
  NATS_SERVER="${GRAFT_NATS_SERVER}"
  OPENSSL="${GRAFT_OPENSSL}")
