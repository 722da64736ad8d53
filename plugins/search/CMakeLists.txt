find_library(GRAFT_XGBOOST_LIBRARY xgboost REQUIRED)

add_library(graft_search_support INTERFACE)
target_include_directories(graft_search_support INTERFACE .)

foreach(strategy descent evolutionary grid random)
  graft_add_plugin(${strategy} SOURCES ${strategy}/search.cpp LIBRARIES graft_search_support)
endforeach()
target_link_libraries(graft-plugin-evolutionary PRIVATE ${GRAFT_XGBOOST_LIBRARY})
