graft_add_test(opencl_test SOURCES opencl_test.cpp LIBRARIES graft_test_support graft_opencl_api
  FILTER "-Oclgrind.*")
# Winograd's cases are large, and on a GPU only more convolutions. Oclgrind takes one thread's calls.
graft_add_oclgrind_test(opencl_test "-*_winograd_*:SharedModel.*:Tuned.*:Oclgrind.*")

if(NOT GRAFT_SANITIZE)
  graft_run_test(oclgrind_finds_a_race opencl_test "Oclgrind.*" ${graft_oclgrind_environment})
  set_tests_properties(oclgrind_finds_a_race PROPERTIES
    PASS_REGULAR_EXPRESSION "${graft_oclgrind_finding}")
endif()
