graft_add_test(opencl_test
  SOURCES gpu_schedules_test.cpp opencl_test.cpp
  LIBRARIES graft_test_support graft_opencl_api
  FILTER "-Oclgrind.*")
# The schedule cases for Winograd's algorithm are large. Oclgrind takes one thread's calls.
graft_add_oclgrind_test(opencl_test "-*_winograd_*:*OfWinograd/desktop:SharedModel.*:Tuned.*:Oclgrind.*")

if(NOT GRAFT_SANITIZE)
  graft_run_test(oclgrind_finds_a_race opencl_test "Oclgrind.*" ${graft_oclgrind_environment})
  set_tests_properties(oclgrind_finds_a_race PROPERTIES
    PASS_REGULAR_EXPRESSION "${graft_oclgrind_finding}")
endif()
