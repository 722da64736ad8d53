// A model with inputs and the outputs that the standard gives for them.
#pragma once

#include <gtest/gtest.h>

#include "plugins/onnx/models.hpp"

namespace graft::test {

struct Example {
  std::string name;
  std::string body;  // As make_model takes it.
  Tensors inputs;
  Tensors outputs;
  int opset = 21;

  friend void PrintTo(const Example& example, std::ostream* stream) { *stream << example.name; }
};

// Its one test, in operators_test.cpp, runs an example on each backend.
class OnnxExample : public testing::TestWithParam<Example> {};

}  // namespace graft::test
