find_library(GRAFT_NATS_LIBRARY nats REQUIRED)
find_package(Threads REQUIRED)

graft_add_plugin(local SOURCES local/runner.cpp)
graft_add_plugin(nats SOURCES nats/connection.cpp nats/login.cpp nats/queue.cpp nats/runner.cpp
  LIBRARIES ${GRAFT_NATS_LIBRARY} Threads::Threads)
