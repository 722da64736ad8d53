graft_add_plugin(ops SOURCES plugin.cpp quantized.cpp)
