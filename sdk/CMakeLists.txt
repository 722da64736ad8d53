add_library(graft_sdk INTERFACE)
add_library(Graft::sdk ALIAS graft_sdk)
target_include_directories(graft_sdk INTERFACE
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
set_target_properties(graft_sdk PROPERTIES EXPORT_NAME sdk)

include(cmake/GraftPlugin.cmake)

add_subdirectory(check)
add_subdirectory(inspect)
