# The tests write their models with libonnx's text parser.
find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)

graft_add_test(onnx_test
  SOURCES cases_test.cpp models.cpp open_test.cpp operators_test.cpp refusals_test.cpp
    structure_test.cpp weights_test.cpp
  LIBRARIES graft_test_support onnx)
add_dependencies(onnx_test graft-onnx-operators)
target_compile_definitions(onnx_test PRIVATE
  GRAFT_ONNX_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases"
  GRAFT_OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md"
  GRAFT_OPERATORS_GENERATOR="$<TARGET_FILE:graft-onnx-operators>")
