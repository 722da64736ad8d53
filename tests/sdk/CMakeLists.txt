graft_add_test(sdk_test SOURCES cxx_layer_test.cpp)
graft_add_test(pattern_test SOURCES pattern_test.cpp LIBRARIES graft_graph graft_test_support)
