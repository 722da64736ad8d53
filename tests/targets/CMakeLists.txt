add_subdirectory(op_suite)
add_subdirectory(reference)
add_subdirectory(cpu)
add_subdirectory(opencl)
