add_test(NAME drops_the_second_relu
  COMMAND Graft::cli opt ${example} --plugin ${plugin} --passes my-plugin --verify)
set_tests_properties(drops_the_second_relu PROPERTIES FAIL_REGULAR_EXPRESSION "= relu.*= relu")
