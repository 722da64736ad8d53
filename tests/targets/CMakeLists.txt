add_subdirectory(op_suite)
add_subdirectory(reference)
add_subdirectory(cpu)
