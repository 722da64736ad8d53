graft_add_test(sdk_test SOURCES cxx_layer_test.cpp)
