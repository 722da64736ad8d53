# find_package(Graft) gives Graft::graft to embed the host, and Graft::sdk and graft_add_plugin to
# write plugins.
include(${CMAKE_CURRENT_LIST_DIR}/GraftTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/GraftPlugin.cmake)
