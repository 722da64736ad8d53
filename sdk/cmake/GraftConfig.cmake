# find_package(Graft) gives Graft::graft to embed the host, Graft::sdk and graft_add_plugin to
# write plugins, and the command as Graft::cli.
include(${CMAKE_CURRENT_LIST_DIR}/GraftTargets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/GraftPlugin.cmake)
