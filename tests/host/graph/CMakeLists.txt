graft_add_test(graph_test
  SOURCES edits_test.cpp expand_test.cpp extents_test.cpp schema_test.cpp text_test.cpp
  LIBRARIES graft_graph graft_test_support)
