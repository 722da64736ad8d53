add_test(NAME counts_the_nodes
  COMMAND Graft::cli opt ${example} --plugin ${plugin} --instrument my-plugin
          --config my-plugin.all=true)
set_tests_properties(counts_the_nodes PROPERTIES PASS_REGULAR_EXPRESSION ": 5 -> [0-9] nodes")
