add_library(graft_graph STATIC
  api.cpp
  conditions.cpp
  derive.cpp
  expand.cpp
  extents.cpp
  graph.cpp
  inference.cpp
  operation.cpp
  order.cpp
  parser.cpp
  polynomial.cpp
  printer.cpp
  schema.cpp
  syntax.cpp
  type.cpp)
target_include_directories(graft_graph PUBLIC ..)
target_link_libraries(graft_graph PUBLIC Graft::sdk)
