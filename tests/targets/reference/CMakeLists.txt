set(reference ${PROJECT_SOURCE_DIR}/targets/reference)
graft_add_test(reference_test
  SOURCES reference_test.cpp ${reference}/program.cpp
  LIBRARIES graft_test_support)
target_include_directories(reference_test PRIVATE ${reference})
