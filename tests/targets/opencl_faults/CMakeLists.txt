find_package(OpenCL REQUIRED)
add_library(watching_layer SHARED layer.cpp)
target_include_directories(watching_layer SYSTEM PRIVATE ${OpenCL_INCLUDE_DIRS})
set_target_properties(watching_layer PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

graft_add_test(opencl_faults_test SOURCES faults_test.cpp LIBRARIES graft_test_support watching_layer)
add_dependencies(opencl_faults_test graft-cli)
target_compile_definitions(opencl_faults_test PRIVATE
  WATCHING_LAYER="$<TARGET_FILE:watching_layer>" GRAFT_COMMAND="$<TARGET_FILE:graft-cli>")
