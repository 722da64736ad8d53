// Holding a graph on some backend against `reference`.
#pragma once

#include <gmock/gmock.h>

#include "support/compare.hpp"
#include "targets/graphs.hpp"

namespace graft::test {

// Returns the kernels' names. `prepare` may change the random inputs.
inline std::vector<std::string> expect_agreement(
    const std::string& text, const Settings& settings, Tolerance tolerance = {.of_scale = 1e-5},
    const std::function<void(Tensors&)>& prepare = {}) {
  const std::string graph = with_weights(text);
  const embed::Model reference = compile_graph(graph);
  Tensors inputs = random_inputs(reference);
  if (prepare) prepare(inputs);
  const Profiled actual = run_profiled(compile_graph(graph, settings), inputs);
  EXPECT_TRUE(is_close(actual.outputs, run_model(reference, inputs), tolerance));
  return actual.kernels;
}

}  // namespace graft::test
