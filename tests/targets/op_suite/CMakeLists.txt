graft_add_test(op_suite_test
  SOURCES
    composite_test.cpp
    elementwise_test.cpp
    maths_test.cpp
    movement_test.cpp
    reduction_test.cpp
    suite.cpp
    window_test.cpp
  LIBRARIES graft_test_support graft_graph
  FILTER "-*/opencl_*")
graft_add_oclgrind_test(op_suite_test "*/opencl_*")
