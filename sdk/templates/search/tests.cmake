add_test(NAME tunes_the_example
  COMMAND Graft::cli tune ${example} --plugin ${plugin} --strategy my-plugin --strict
          --db tuning.db --trials 4)
