add_library(graft_graph INTERFACE)
target_include_directories(graft_graph INTERFACE ..)
target_link_libraries(graft_graph INTERFACE Graft::sdk)
