graft_add_test(property_test
  SOURCES opening.cpp property_test.cpp
  LIBRARIES graft_test_support graft_graph
  FILTER "-*.Opencl*")
graft_add_oclgrind_test(property_test "*.Opencl*" GRAFT_PROPERTY_COUNT=15)
