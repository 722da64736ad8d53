graft_add_test(passes_test
  SOURCES cases_test.cpp equivalence.cpp generated_test.cpp
  LIBRARIES graft_graph graft_test_support)
target_compile_definitions(passes_test PRIVATE CASES_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/cases")
