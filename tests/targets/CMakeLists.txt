add_subdirectory(op_suite)
add_subdirectory(reference)
add_subdirectory(cpu)
add_subdirectory(opencl)

graft_add_test(open_shapes_test SOURCES open_shapes_test.cpp LIBRARIES graft_test_support
  FILTER "*/cpu_*:*/opencl_*_winograd")
graft_add_oclgrind_test(open_shapes_test "*/opencl_*:-*_winograd")
add_subdirectory(opencl_faults)
add_subdirectory(clml)
