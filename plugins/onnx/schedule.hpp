// Which nodes of a graph are needed, and in what order. Files do not always sort them.
#pragma once

#include <unordered_map>

#include "file/model.hpp"

namespace graft::onnx {

struct Schedule {
  std::vector<const ModelNode*> nodes;     // In the file's order where that is possible.
  std::vector<std::string_view> captures;  // The names that it reads from enclosing graphs.
};

class Schedules {
 public:
  // For the body's outputs. Refuses a cycle, and a name that is defined twice.
  const Schedule& of(const Body& body);

 private:
  std::unordered_map<const Body*, Schedule> known_;
};

// "node 'conv1' (Conv)", as messages start.
std::string describe(const ModelNode& node);

}  // namespace graft::onnx
