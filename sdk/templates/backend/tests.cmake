add_test(NAME runs_the_example
  COMMAND Graft::cli bench ${example} --plugin ${plugin} --target my-plugin --verify --strict
          --runs 1 --verbose)
set_tests_properties(runs_the_example PROPERTIES
  PASS_REGULAR_EXPRESSION "my-plugin: verifying" FAIL_REGULAR_EXPRESSION "error: ")
