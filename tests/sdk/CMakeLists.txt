graft_add_test(sdk_test SOURCES cxx_layer_test.cpp)
graft_add_test(pattern_test SOURCES pattern_test.cpp LIBRARIES graft_graph graft_test_support)

set(folder ${CMAKE_CURRENT_BINARY_DIR}/plugins)
set(examples ${PROJECT_SOURCE_DIR}/sdk/examples)
graft_add_plugin(accelerator SOURCES accelerator.cpp DIRECTORY ${folder})
graft_add_plugin(soft-clip SOURCES ${examples}/custom-op/soft_clip.cpp DIRECTORY ${folder})
target_compile_options(graft-plugin-accelerator PRIVATE -O0)

# tests/vendor builds these against an installed SDK. They stand here for the linter.
file(GLOB linted ${PROJECT_SOURCE_DIR}/sdk/templates/*/*.cpp ${examples}/annealing/*.cpp
                 ${examples}/c-pass/*.c ${examples}/onednn/*.cpp)
add_library(linted-examples OBJECT EXCLUDE_FROM_ALL ${linted})
target_link_libraries(linted-examples PRIVATE Graft::sdk)
set_target_properties(linted-examples PROPERTIES UNITY_BUILD OFF)
