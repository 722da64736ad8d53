graft_add_test(cli_files_test SOURCES files_test.cpp LIBRARIES graft_cli_files)
target_compile_definitions(cli_files_test PRIVATE GRAFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
