# Oclgrind converts i64 to f32 by way of f64, so PoCL gets this one.
set(rounded_twice "*.CastToFloatsRoundsToNearest*")
# The test of angles is about a fault of PoCL's.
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
  FILTER "*/reference*:*/cpu*:*/clml:${rounded_twice}:*.AnAngle*")
graft_add_oclgrind_test(op_suite_test "*/opencl_*:-${rounded_twice}")
