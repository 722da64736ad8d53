// What `reference` computes from a graph, and whether another answer is as good.
#pragma once

#include "pipeline/compilation.hpp"

namespace graft::host {

HostTensors run_on_reference(const Compilation& compilation, const Graph& graph,
                             const HostTensors& inputs);

struct Expectation {
  Graph graph;
  HostTensors inputs;
  HostTensors outputs;
};

// On the caller's examples, and on made-up tensors for the other inputs. Throws if the graph takes
// none of those that it tries.
Expectation expect_from(const Compilation& compilation, Graph graph);

// Throws `wrong_answer` unless rounding, and the tolerance that a plugin has declared, explain how
// `outputs` differ from what is expected. docs/checking.md has the rule.
void judge(const Compilation& compilation, const Expectation& expected, const HostTensors& outputs,
           double declared);

}  // namespace graft::host
