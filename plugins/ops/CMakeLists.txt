graft_add_plugin(ops SOURCES plugin.cpp blocks.cpp caches.cpp quantized.cpp)
target_include_directories(graft-plugin-ops PRIVATE ..)
