// A random graph, together with the elements of each of its values.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "samples/tensor.hpp"

namespace graft::samples {

struct Definition {
  bool is_node() const { return op != "input" && op != "const"; }
  // `%v7 = add(%v1, %v2)`, as the value of that index.
  std::string text(size_t id) const;

  std::string op;  // Or "input", or "const".
  std::vector<size_t> operands;
  std::string attributes;
  size_t result = 0;  // Which of the node's outputs this is.
  Tensor data;
  // How far a right backend may be from `data`, relative to its scale or to 1 if that is more.
  double tolerance = 0;
  // In a sample with symbols, the extents as text.
  std::vector<std::string> axes;
};

// They are named n0, n1 and so on.
struct Symbol {
  int64_t value = 0;  // The one that the elements are for.
  int64_t min = 0;
  int64_t max = 0;
};

struct Sample {
  // Both leave out what no output needs.
  std::string text() const;
  Tensors inputs() const;

  std::vector<Definition> values;
  std::vector<size_t> outputs;
  std::vector<Symbol> symbols;
};

// Drops outputs and nodes for as long as `fails` holds.
Sample shrink(Sample sample, const std::function<bool(const Sample&)>& fails);

}  // namespace graft::samples
