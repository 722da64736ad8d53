graft_add_test(cpu_test SOURCES backend_test.cpp schedules_test.cpp LIBRARIES graft_test_support)
graft_add_test(kernelgen_test SOURCES kernelgen_test.cpp LIBRARIES graft_kernelgen)
add_dependencies(cpu_test graft-worker-process)
