graft_add_plugin(onnx-ml SOURCES
  features.cpp forest.cpp linear.cpp plugin.cpp scores.cpp support_vectors.cpp trees.cpp)
target_include_directories(graft-plugin-onnx-ml PRIVATE ..)
