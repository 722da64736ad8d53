// Finds the largest parts of a graph that Graft compiles.
#pragma once

#include "compiler.hpp"

namespace graft::ort {

struct CompiledPart {
  std::vector<Ort::ConstNode> nodes;
  embed::Model model;
};

// No path leads from a part through other nodes back to it.
std::vector<CompiledPart> compile_parts(const Ort::ConstGraph& graph, Compiler& compiler);

}  // namespace graft::ort
