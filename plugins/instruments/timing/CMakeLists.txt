graft_add_plugin(timing SOURCES timing.cpp)
