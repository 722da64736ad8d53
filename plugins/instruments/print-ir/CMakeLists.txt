graft_add_plugin(print-ir SOURCES print_ir.cpp)
