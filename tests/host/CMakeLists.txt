graft_add_plugin(toy SOURCES toys/importer.cpp DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(graft-plugin-toy PRIVATE -O0)

find_package(nlohmann_json 3.11 REQUIRED)
graft_add_test(host_test
  SOURCES artifact_test.cpp containment_test.cpp context_test.cpp errors_test.cpp finish_test.cpp
          fixture.cpp import_test.cpp loader_test.cpp partition_test.cpp pipeline_test.cpp
          plugin_op_test.cpp runtime_test.cpp shapes_test.cpp toys/backends.cpp
  LIBRARIES graft_test_support nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
add_dependencies(host_test graft-worker-process)
target_compile_definitions(host_test PRIVATE
  BUNDLED_PLUGINS="${GRAFT_PLUGIN_OUTPUT_DIRECTORY}"
  FAULT_PLUGINS="${PROJECT_BINARY_DIR}/tests/faults"
  ACCELERATOR="$<TARGET_FILE:graft-plugin-accelerator>"
  TOY_IMPORTER="$<TARGET_FILE:graft-plugin-toy>"
  C_COMPILER="${CMAKE_C_COMPILER}"
  SDK="${PROJECT_SOURCE_DIR}/sdk")

graft_add_test(thread_pool_test SOURCES thread_pool_test.cpp LIBRARIES graft_host)
graft_add_test(growth_test SOURCES growth_test.cpp LIBRARIES graft_host)
graft_add_test(format_test SOURCES format_test.cpp LIBRARIES graft_host)

graft_add_test(deployment_test SOURCES deployment_test.cpp LIBRARIES graft_test_support)
add_dependencies(deployment_test graft-cli)
target_compile_definitions(deployment_test PRIVATE GRAFT_COMMAND="$<TARGET_FILE:graft-cli>")
if(GRAFT_SANITIZE)
  target_compile_definitions(deployment_test PRIVATE GRAFT_SANITIZED)
endif()

add_test(NAME host_structure_test COMMAND ${CMAKE_COMMAND}
  -D HOST=${PROJECT_SOURCE_DIR}/host -D SCRATCH=${CMAKE_CURRENT_BINARY_DIR}/structure
  -P ${CMAKE_CURRENT_SOURCE_DIR}/structure_test.cmake)
